"""An estimate of memory from the model's shape alone, for `doctor`. It loads no weights."""

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.model.hub import model_shape

_GB = 2**30
_NF4_BYTES = 0.516
"""Four bits a weight, plus the doubly quantised scale of each block of 64."""


def estimate_memory(config: Config) -> dict[str, float]:
    """Gigabytes by part, for one sequence of the longest length, on each of the trainer's ranks."""
    shape = model_shape(config.model.name)
    try:
        width, layers, vocabulary = shape["hidden_size"], shape["num_hidden_layers"], shape["vocab_size"]
        heads, mlp = shape["num_attention_heads"], shape["intermediate_size"]
    except KeyError as error:
        raise UserError(
            f"No memory estimate: the configuration of {config.model.name} has no {error}."
        ) from None
    head = shape.get("head_dim") or width // heads
    query, key = heads * head, shape.get("num_key_value_heads", heads) * head
    projections = [(width, query), (width, key), (width, key), (query, width), *[(width, mlp)] * 3]
    body = layers * sum(rows * columns for rows, columns in projections)
    embeddings = vocabulary * width * (1 if shape.get("tie_word_embeddings") else 2)
    adapter = layers * config.train.lora.rank * sum(rows + columns for rows, columns in projections)

    train = config.train
    size = 4 if config.model.dtype == "float32" else 2
    ranks = config.ray.workers if train.backend == "verl" else 1
    layer_activations = 4 * (4 * width + 2 * query + 2 * key + 4 * mlp)  # LoRA's inputs are kept in float32
    kept = min(train.max_tokens, train.checkpoint_above) * layers * layer_activations
    recomputed = train.max_tokens * (layers * width * size + layer_activations)
    in_bytes = {
        "engine weights": (body + embeddings) * size,
        "engine KV cache": config.model.max_context * layers * 2 * key * size,
        "trainer weights": body * (_NF4_BYTES if train.quantize == "nf4" else size) / ranks
        + embeddings * size,
        "trainer adapter and optimizer": adapter * 4 * 4 / ranks,
        "trainer activations": max(kept, recomputed),
        "trainer shared prefix": train.max_tokens * layers * 2 * key * size * 2,  # with its gradient
        "trainer logits": train.logit_chunk * vocabulary * 4 * 8,
    }
    return {part: amount / _GB for part, amount in in_bytes.items()}
