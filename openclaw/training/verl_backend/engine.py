"""verl's FSDP2 engine around our `Policy`. The micro-batch loop, clipping and optimizer are verl's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensordict import TensorDict
from torch import Tensor, nn
from verl.base_config import BaseConfig
from verl.utils.device import get_device_id, get_torch_device
from verl.utils.fsdp_utils import apply_fsdp2
from verl.workers.engine import FSDPEngine

from openclaw.config import Config
from openclaw.training.policy import Policy


@dataclass
class PolicyConfig(BaseConfig):  # type: ignore[misc]
    """In place of verl's `HFModelConfig`, which describes a model for verl to build."""

    _mutable_fields = frozenset({"model_type"})

    config: Config | None = None
    model_type: str = ""
    use_remove_padding: bool = False
    lora_rank: int = 0
    """So that verl adds no adapter: `Policy` comes with its own."""


class PolicyEngine(FSDPEngine):  # type: ignore[misc]
    policy: Policy

    def initialize(self) -> None:
        """Without verl's checkpoint manager, which needs a shared disk."""
        self._build_model_optimizer()
        self.to(self.model_config.config.model.device)

    def _build_module(self) -> nn.Module:
        """On the CPU, so that no card ever holds the whole model. Every rank builds the same one."""
        config: Config = self.model_config.config
        on_cpu = config.model.model_copy(update={"device": "cpu"})
        self.policy = Policy(config.model_copy(update={"model": on_cpu}))
        return self.policy.model

    def _build_fsdp_module(self, module: nn.Module) -> nn.Module:
        """With no mixed precision, which would round the float32 adapter to the precision of the base."""
        whole = set(self.policy.head.parameters())  # used outside the module, and perhaps also its embedding
        if self.device_mesh.size() == 1:  # gathering from one rank only copies the model for every pass
            whole |= {parameter for parameter in module.parameters() if not parameter.requires_grad}
        options = {"mesh": self.device_mesh, "reshard_after_forward": True, "ignored_params": whole}
        apply_fsdp2(module, options, self.engine_config)
        return module

    def _build_lr_scheduler(self, optimizer: object) -> None:
        return None

    def forward_step(
        self, micro_batch: TensorDict, loss_function: Callable[[], Tensor], forward_only: bool
    ) -> tuple[Tensor, dict[str, Any]]:
        """A micro-batch only counts off the next of a `Workload`'s losses, which runs the policy itself."""
        self.policy.eval()  # verl's train mode would turn dropout on
        loss = loss_function()
        return loss, {"loss": loss.item()}

    def to(self, device: str, model: bool = True, optimizer: bool = True, grad: bool = True) -> None:
        super().to(device, model, optimizer, grad)
        if model:
            self.policy.head.to(device if device == "cpu" else get_device_id())
            get_torch_device().synchronize()  # verl's copies are still under way
            get_torch_device().empty_cache()
