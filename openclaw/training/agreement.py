"""The check that trainer and sampler are the same model, on the turns of a step."""

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.promotion.probe import max_gap


def check_sampler(metrics: dict[str, float], config: Config) -> None:
    """Ratios against log-probabilities that the trainer cannot reproduce would train on noise."""
    if (gap := metrics.get("sampler_gap", 0.0)) > max_gap(config):
        raise UserError(
            f"The trainer's log-probabilities differ from the engine's by {gap:.4f} on average, and the "
            f"limit is {max_gap(config):g}. Check that the engine serves {config.model.name} in "
            f"{config.model.dtype} and reports raw log-probabilities, or set model.dtype or train.max_gap."
        )
