"""A worker for vLLM's CPU build that reloads a tied head too. It runs in vLLM's interpreter only."""

from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm.v1.worker.cpu_worker import CPUWorker


class Worker(CPUWorker):  # type: ignore[misc]
    def reload_weights(self, *arguments: object, **options: object) -> None:
        """The head multiplies by a packed copy, and one that is tied to the embedding is not packed again."""
        super().reload_weights(*arguments, **options)
        for layer in self.get_model().modules():
            if isinstance(layer, ParallelLMHead):
                layer.quant_method.process_weights_after_loading(layer)
