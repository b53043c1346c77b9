"""One rank: verl's `TrainingWorker`, with the calls that the driver makes."""

import os
from contextlib import nullcontext

import ray
import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from verl.utils import tensordict_utils
from verl.utils.distributed import initialize_global_process_group_ray
from verl.workers.config import FSDPEngineConfig, FSDPOptimizerConfig, TrainingWorkerConfig
from verl.workers.engine_workers import TrainingWorker

from openclaw.config import Config
from openclaw.training.backend import ADAM_BETAS
from openclaw.training.checkpoint import Checkpoint
from openclaw.training.metrics import Means
from openclaw.training.policy import Policy
from openclaw.training.verl_backend.engine import PolicyConfig
from openclaw.training.verl_backend.hooks import MODEL_TYPE
from openclaw.training.verl_backend.shares import Share
from openclaw.training.workload import Workload


class PolicyWorker(TrainingWorker):  # type: ignore[misc]
    """`reset` loads the model. `state` and `restore` deal in this rank's shard, and need no card."""

    def __init__(self, config: Config) -> None:
        if config.model.device == "cpu":  # verl's default would name the CPU twice
            initialize_global_process_group_ray(backend="gloo")
        super().__init__(_worker_config(config))
        self._work: Workload | None = None

    def _setup_env_cuda_visible_devices(self) -> None:
        """Choose the card that Ray gave us, by its place among those that this process sees.

        Ray would hide the other cards only after the setup hook, whose imports have started CUDA by then.
        So it is told to hide none, and verl's own choice would then ignore the node's `CUDA_VISIBLE_DEVICES`.
        """
        if cards := ray.get_runtime_context().get_accelerator_ids().get("GPU"):
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            index = visible.split(",").index(cards[0]) if visible else int(cards[0])
            os.environ["LOCAL_RANK"] = str(index)
            torch.cuda.set_device(index)

    @property
    def _policy(self) -> Policy:
        policy: Policy = self.engine.policy
        return policy

    def state(self) -> Checkpoint:
        adapter = self._policy.adapter()
        return Checkpoint(
            self._policy.adapter_config(),
            {name: _shard(parameter).to("cpu", copy=True) for name, parameter in adapter.items()},
            {
                f"{name}/{moment}": _shard(value).to("cpu", copy=True)
                for name, parameter in adapter.items()
                for moment, value in self.engine.optimizer.state[parameter].items()
            },
        )

    def restore(self, state: Checkpoint) -> None:
        adapter, moments = self._policy.adapter(), self.engine.optimizer.state
        for name, parameter in adapter.items():
            _shard(parameter).copy_(state.adapter[name])
        moments.clear()
        for key, value in state.optimizer.items():
            name, moment = key.split("/")
            held = moments[adapter[name]][moment] = torch.empty_like(adapter[name] if value.ndim else value)
            _shard(held).copy_(value)

    def begin(self, share: Share) -> None:
        self._weight = share.weight
        self._work = Workload(self._policy, share.parts, share.config)

    def train_pass(self) -> tuple[Means, float]:
        """This rank's metrics, and the norm of the whole gradient."""
        assert self._work is not None
        means = Means()
        self.set_loss_fn(self._work.losses(means, self._weight, sharded=True).__next__)
        mask = torch.ones(len(self._work), dtype=torch.bool)  # verl counts it; our losses average themselves
        output = self.train_batch(tensordict_utils.get_tensordict({"loss_mask": mask}))
        return means, tensordict_utils.get(output, "metrics")["grad_norm"]

    def score(self, prompt_ids: list[int], reply_ids: list[int], frozen: bool) -> list[float]:
        with self._policy.frozen() if frozen else nullcontext():
            return self._policy.score(prompt_ids, reply_ids)

    def take_card(self) -> None:
        self.to("device")

    def free_card(self) -> None:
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
            lr=train.lr, betas=ADAM_BETAS, weight_decay=train.weight_decay, clip_grad=train.grad_clip
        ),
    )


def _shard(tensor: Tensor) -> Tensor:
    """A view of the part that this rank holds."""
    tensor = tensor.detach()
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor
