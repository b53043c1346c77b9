"""The two kinds of policy: a frozen base with a LoRA adapter, and a model whose weights are all trained."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from openclaw.config import Config
from openclaw.model.hub import is_multimodal, model_folder
from openclaw.model.loading import load_model
from openclaw.model.merging import Merge, plain_name
from openclaw.training.backends.base import Checkpoint, FullCheckpoint, LoraCheckpoint
from openclaw.training.backends.policy import Policy, take_head
from openclaw.training.backends.prefix_groups import enable_sharing


def load_policy(config: Config) -> Policy:
    """The policy that `train.weights` asks for, on `model.device`."""
    return (FullPolicy if config.train.is_full else LoraPolicy)(config).eval()


class LoraPolicy(Policy):
    """The adapter covers the linear projections of the text model's layers. Without it, this is the base."""

    def __init__(self, config: Config) -> None:
        is_whole = config.train.backend == "local"  # FSDP shards weights of one type only
        base = load_model(config.model, nf4=config.train.quantize == "nf4", may_compact=is_whole)
        super().__init__(config, base)
        linear = (name for name, layer in base.named_modules() if isinstance(layer, nn.Linear))
        names = sorted({name.rpartition(".")[2] for name in linear if "layers." in name})
        # An encoder of images has layers of the same names, which must not match when PEFT loads the adapter.
        targets = rf".*language_model\..*\b({'|'.join(names)})" if is_multimodal(config.model.name) else names
        lora = config.train.lora
        adapter = LoraConfig(
            r=lora.rank, lora_alpha=lora.alpha, target_modules=targets, task_type="CAUSAL_LM"
        )
        torch.manual_seed(config.train.seed)
        self.model = get_peft_model(base, adapter)
        settings = adapter.to_dict()  # type: ignore[no-untyped-call]
        self._settings = settings | {"base_model_name_or_path": config.model.name, "inference_mode": True}

    def trained(self) -> dict[str, nn.Parameter]:
        return {
            name.replace(".default", ""): p for name, p in self.model.named_parameters() if "lora_" in name
        }

    def _checkpoint_of(self, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> Checkpoint:
        return LoraCheckpoint(self._settings, _copies(weights), _copies(optimizer))

    @contextmanager
    def _as_base(self) -> Iterator[None]:
        layers = [layer for layer in self.model.modules() if isinstance(layer, LoraLayer)]
        # PEFT's own switch also flips `requires_grad`, which sharded parameters must keep.
        for layer in layers:
            layer._disable_adapters = True
        try:
            yield
        finally:
            for layer in layers:
                layer._disable_adapters = False

    def _decode(self, ids_1T: Tensor, **options: object) -> Tensor:
        hidden_TD: Tensor = self.model(ids_1T, use_cache=False, **options).logits[0]
        return hidden_TD

    def _logits(self, hidden_TD: Tensor, head: nn.Linear) -> Tensor:
        logits_TV: Tensor = head(hidden_TD)
        return logits_TV


class FullPolicy(Policy):
    """The weights are float32, and the arithmetic is in `model.dtype`. A frozen copy is the base."""

    def __init__(self, config: Config) -> None:
        model = load_model(config.model.model_copy(update={"dtype": "float32"}), frozen=False)
        names = {parameter: name for name, parameter in model.named_parameters()}
        super().__init__(config, model)
        self.model = model
        self._head_names = {own: plain_name(names[each]) for own, each in self.head.named_parameters()}
        """A head that is tied has the name of the embedding."""
        self._name = config.model.name
        Merge(model_folder(self._name, weights=True), self.trained())  # refuses what could not be saved
        self._base = load_model(config.model)
        self.base_head = take_head(self._base)
        enable_sharing(self._base)
        self._is_base = False

    def trained(self) -> dict[str, nn.Parameter]:
        head = {self._head_names[own]: each for own, each in self.head.named_parameters()}
        return {plain_name(name): each for name, each in self.model.named_parameters()} | head

    def remember_head(self) -> None:
        self.old_head = deepcopy(self.head).requires_grad_(False)

    def _checkpoint_of(self, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> Checkpoint:
        moments = {name: each.to("cpu", torch.bfloat16) for name, each in optimizer.items() if each.ndim}
        steps = _copies({name: each for name, each in optimizer.items() if not each.ndim})
        return FullCheckpoint({"base": self._name}, _copies(weights), moments | steps)

    @contextmanager
    def _as_base(self) -> Iterator[None]:
        self._is_base = True
        try:
            yield
        finally:
            self._is_base = False

    def _decode(self, ids_1T: Tensor, **options: object) -> Tensor:
        with self._precision():
            model = self._base if self._is_base else self.model
            hidden_TD: Tensor = model(ids_1T, use_cache=False, **options).logits[0]
        return hidden_TD

    def _logits(self, hidden_TD: Tensor, head: nn.Linear) -> Tensor:
        with self._precision():
            logits_TV: Tensor = head(hidden_TD)
        return logits_TV

    def _precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._base.dtype == torch.bfloat16)


def _copies(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
