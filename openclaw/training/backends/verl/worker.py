"""One rank: verl's `TrainingWorker` with the calls that the driver makes, and its engine."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.experimental import implicit_replication
from verl.base_config import BaseConfig
from verl.utils import tensordict_utils
from verl.utils.device import get_device_id, get_torch_device
from verl.utils.distributed import initialize_global_process_group_ray
from verl.utils.fsdp_utils import apply_fsdp2
from verl.workers.config import FSDPEngineConfig, FSDPOptimizerConfig, TrainingWorkerConfig
from verl.workers.config.optimizer import build_optimizer
from verl.workers.engine import FSDPEngine
from verl.workers.engine_workers import TrainingWorker

from openclaw.config import Config
from openclaw.config.train import TrainConfig
from openclaw.training.backends.base import Checkpoint, Means
from openclaw.training.backends.policies import load_policy
from openclaw.training.backends.policy import Policy
from openclaw.training.backends.workload import RankGroup, Workload, set_up_update

MODEL_TYPE = "openclaw_policy"
"""The name under which verl's `TrainingWorker` finds the engine."""


@dataclass(frozen=True)
class RankBatch:
    """One rank's part of a batch."""

    groups: list[RankGroup]
    config: TrainConfig
    weight: float
    """The weight of each turn's loss, which turns FSDP's mean over ranks into the mean over turns."""
    rate: float = 1.0
    """The share of the learning rate that its updates use."""


@dataclass
class PolicyConfig(BaseConfig):  # type: ignore[misc]
    """Replaces verl's `HFModelConfig`, since we build the model and verl does not."""

    _mutable_fields = frozenset({"model_type"})

    config: Config | None = None
    model_type: str = ""
    use_remove_padding: bool = False
    lora_rank: int = 0
    """Always 0, so that verl adds no adapter: `Policy` has its own."""


class PolicyEngine(FSDPEngine):  # type: ignore[misc]
    """verl's FSDP2 engine around our `Policy`. The micro-batch loop and the optimizer are verl's."""

    policy: Policy

    def initialize(self) -> None:
        """Build the model and optimizer, but not verl's checkpoint manager, which needs a shared disk."""
        self._build_model_optimizer()
        self.to(self.model_config.config.model.device)

    def _build_module(self) -> nn.Module:
        """Load the model on the CPU, so that no GPU ever holds all of it. Every rank builds the same one."""
        config: Config = self.model_config.config
        on_cpu = config.model.model_copy(update={"device": "cpu"})
        self.policy = load_policy(config.model_copy(update={"model": on_cpu}))
        return self.policy.model

    def _build_fsdp_module(self, module: nn.Module) -> nn.Module:
        """Shard without mixed precision, which would round the float32 adapter to the base's precision."""
        whole = set(self.policy.head.parameters())  # used outside the module, and perhaps also its embedding
        if self.device_mesh.size() == 1:  # gathering from one rank only copies the model for every pass
            whole |= {parameter for parameter in module.parameters() if not parameter.requires_grad}
        options = {"mesh": self.device_mesh, "reshard_after_forward": True, "ignored_params": whole}
        apply_fsdp2(module, options, self.engine_config)
        return module

    def _build_optimizer(self, module: nn.Module) -> Any:
        """With the head, which is outside the module."""
        return build_optimizer(self.policy.trained().values(), self.optimizer_config)

    def replicated(self) -> dict[str, nn.Parameter]:
        """The trained parameters that every rank holds whole."""
        return {name: each for name, each in self.policy.trained().items() if not isinstance(each, DTensor)}

    def optimizer_step(self) -> float:
        """verl's own cannot take a mixture of sharded and whole parameters."""
        for parameter in self.replicated().values():
            if parameter.grad is None:  # this rank had no turn
                parameter.grad = torch.zeros_like(parameter)
            torch.distributed.all_reduce(parameter.grad.div_(self.device_mesh.size()))
        if math.isfinite(norm := self.policy.clip_gradient(self.optimizer_config.clip_grad)):
            with implicit_replication():
                self.optimizer.step()
        return norm

    def _build_lr_scheduler(self, optimizer: object) -> None:
        return None

    def forward_step(
        self, micro_batch: TensorDict, loss_function: Callable[[], Tensor], forward_only: bool
    ) -> tuple[Tensor, dict[str, Any]]:
        """Return the `Workload`'s next loss. It runs the policy itself, so `micro_batch` is a placeholder."""
        self.policy.eval()  # verl's train mode would turn dropout on
        loss = loss_function()
        return loss, {"loss": loss.item()}

    def to(self, device: str, model: bool = True, optimizer: bool = True, grad: bool = True) -> None:
        super().to(device, model, optimizer, grad)
        if model:
            for part in self.policy.children():
                if part is not self.policy.model:
                    part.to(device if device == "cpu" else get_device_id())
            get_torch_device().synchronize()  # verl's copies are still under way
            get_torch_device().empty_cache()


class PolicyWorker(TrainingWorker):  # type: ignore[misc]
    """The Ray actor of one rank. Its methods mirror `Backend`, and verl's `reset` loads the model.

    `state` and `restore` handle this rank's shard only, and need no GPU.
    """

    def __init__(self, config: Config) -> None:
        if config.model.device == "cpu":  # verl's default would name the CPU twice
            initialize_global_process_group_ray(backend="gloo")
        super().__init__(_worker_config(config))
        self._work: Workload | None = None

    def _setup_env_cuda_visible_devices(self) -> None:
        """Choose the GPU that Ray gave us, by its place among those that this process sees.

        Ray would hide the other GPUs only after the setup hook, whose imports have started CUDA by then.
        So it is told to hide none, and verl's own choice would then ignore the node's `CUDA_VISIBLE_DEVICES`.
        """
        if gpus := ray.get_runtime_context().get_accelerator_ids().get("GPU"):
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            index = visible.split(",").index(gpus[0]) if visible else int(gpus[0])
            os.environ["LOCAL_RANK"] = str(index)
            torch.cuda.set_device(index)

    @property
    def _policy(self) -> Policy:
        policy: Policy = self.engine.policy
        return policy

    def state(self) -> Checkpoint:
        return self._policy.checkpoint(self.engine.optimizer)

    def replicated(self) -> set[str]:
        return set(self.engine.replicated())

    def restore(self, state: Checkpoint) -> None:
        self._policy.restore(state, self.engine.optimizer)

    def begin(self, batch: RankBatch) -> None:
        set_up_update(self._policy, self.engine.optimizer, batch.config, batch.rate)
        self._weight = batch.weight
        self._work = Workload(self._policy, batch.groups, batch.config)

    def train_pass(self) -> tuple[Means, float]:
        """This rank's metrics, and the norm of the whole gradient."""
        assert self._work is not None
        means = Means()
        self.set_loss_fn(self._work.losses(means, self._weight, sharded=True).__next__)
        mask = torch.ones(len(self._work), dtype=torch.bool)  # verl counts it; our losses average themselves
        output = self.train_batch(tensordict_utils.get_tensordict({"loss_mask": mask}))
        return means, tensordict_utils.get(output, "metrics")["grad_norm"]

    def score(self, prompt_ids: list[int], reply_ids: list[int], frozen: bool) -> list[float]:
        return self._policy.score(prompt_ids, reply_ids, frozen=frozen)

    def acquire_gpu(self) -> None:
        self.to("device")

    def release_gpu(self) -> None:
        self._work = None
        self.to("cpu")


def _worker_config(config: Config) -> TrainingWorkerConfig:
    train = config.train
    return TrainingWorkerConfig(
        model_type=MODEL_TYPE,
        model_config=PolicyConfig(config=config),
        engine_config=FSDPEngineConfig(
            strategy="fsdp2", use_dynamic_bsz=False, micro_batch_size_per_gpu=1, use_torch_compile=False
        ),
        optimizer_config=FSDPOptimizerConfig(
            lr=train.lr,
            weight_decay=train.weight_decay,
            clip_grad=train.grad_clip,
            override_optimizer_config={"foreach": False} if train.is_full else None,
        ),
    )
