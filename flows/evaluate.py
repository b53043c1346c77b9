"""The evaluation flow, which compares versions or methods.

    versions:  live, previous, base ──side turns──▶ held-out scores ──▶ report, alert
    methods:   each method × persona × seed ──▶ a scratch loop, trained and tested ──▶ report

Neither trains the adapter that is being served.
"""

from prefect import flow
from prefect.client.schemas import State
from prefect.states import Cancelled
from pydantic import StrictInt

from openclaw.config import Config, load_config
from openclaw.config.loading import person_setting
from openclaw.evaluation.compare_methods import MethodComparison
from openclaw.evaluation.compare_versions import VersionComparison
from openclaw.evaluation.servers import live_gateway
from openclaw.records import Json
from openclaw.runtime.environment import flow_arguments
from openclaw.runtime.signals import interruptible
from tasks.evaluate import examine, publish, trial


@flow(name="openclaw-eval", retries=0, persist_result=False)
def nightly(
    arguments: list[str] | None = None,
    version: str | None = None,
    methods: list[str] | None = None,
    personas: list[str] | None = None,
    seeds: list[StrictInt] | None = None,
    person: str | None = None,
) -> Json | State[None]:
    """Compare the live version with the base and the previous one, or compare methods from a fresh adapter.

    Args:
        arguments: Config names or YAML paths, then `key=value` overrides. Give keys in the environment.
        version: The version to compare, instead of the live one.
        methods: Compare these methods instead of versions, such as `distill` and `combine`.
        personas: Shipped personas, or paths of YAML files.
        seeds: Each method runs once for each.
        person: Whose versions to compare. Unset, the owner's.
    """
    given = {"version": version, "methods": methods, "personas": personas, "seeds": seeds}
    layers = flow_arguments(arguments, {f"eval.{name}": value for name, value in given.items() if value})
    layers += person_setting("eval", person or None)
    config = load_config(layers)
    try:
        with interruptible():
            report = _compare_methods(layers) if config.eval.methods else _compare_versions(config)
            return publish(config, report)
    except KeyboardInterrupt:
        return Cancelled(message="Stopped on request. Runs that had finished are kept.")


def _compare_versions(config: Config) -> Json:
    comparison = VersionComparison(config)
    with live_gateway(config) as gateway:
        marks = {each.version: examine(comparison, gateway, each.version) for each in comparison.versions}
    return comparison.conclude(marks)


def _compare_methods(layers: list[str]) -> Json:
    comparison = MethodComparison(layers)
    with comparison.open() as simulator:
        return comparison.conclude([trial(comparison, simulator, title) for title in comparison.trials])
