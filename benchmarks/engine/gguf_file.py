"""Write granite-4.0-350m in llama.cpp's format. It runs in the rival's environment, which has no PyTorch.

    python gguf_file.py MODEL_FOLDER BF16|Q8_0 FILE

The file has no tokenizer, since the benchmark sends ids.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (it lets safetensors read bfloat16 into NumPy)
import numpy as np
from safetensors.numpy import load_file


def write(folder: Path, kind: gguf.GGMLQuantizationType, file: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(file, "granite")
    writer.add_tokenizer_model("no_vocab")
    for add, key in [
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_feed_forward_length, "shared_intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_attention_scale, "attention_multiplier"),
        (writer.add_embedding_scale, "embedding_multiplier"),
        (writer.add_residual_scale, "residual_multiplier"),
        (writer.add_logit_scale, "logits_scaling"),
    ]:
        add(config[key])
    for name, weight in tensors(load_file(folder / "model.safetensors"), config):
        stored = kind if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            f"{name}.weight", gguf.quantize(weight.astype(np.float32), stored), raw_dtype=stored
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tensors(weights, config):
    yield "token_embd", weights["model.embed_tokens.weight"]
    yield "output_norm", weights["model.norm.weight"]
    for layer in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{layer}."
        own = {name.split(".")[-2]: each for name, each in weights.items() if name.startswith(prefix)}
        gate, up = np.split(own["input_linear"], 2)
        named = {
            "attn_norm": own["input_layernorm"],
            "attn_q": interleaved(own["q_proj"], config["num_attention_heads"]),
            "attn_k": interleaved(own["k_proj"], config["num_key_value_heads"]),
            "attn_v": own["v_proj"],
            "attn_output": own["o_proj"],
            "ffn_norm": own["post_attention_layernorm"],
            "ffn_gate": gate,
            "ffn_up": up,
            "ffn_down": own["output_linear"],
        }
        yield from ((f"blk.{layer}.{name}", each) for name, each in named.items())


def interleaved(weight, heads):
    """Transformers rotates the two halves of a head, and llama.cpp its neighbouring pairs."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).transpose(0, 2, 1, 3).reshape(weight.shape)


if __name__ == "__main__":
    write(Path(sys.argv[1]), gguf.GGMLQuantizationType[sys.argv[2]], Path(sys.argv[3]))
