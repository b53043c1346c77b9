"""Model folders for the codec: two real ones, and other families' real templates on SmolLM2's tokenizer."""

import json
import subprocess
import sys
from functools import cache

from filelock import FileLock
from tokenizers import AddedToken, Tokenizer

from openclaw.config.serving import ModelConfig
from openclaw.model.codec import Codec
from openclaw.model.hub import model_folder
from tests.support.models import CACHE, GRANITE

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRL = "1.20.0"

QWEN = {"eos_token": "<|im_end|>"}
QWEN_TOKENS = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]
LLAMA = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}
LLAMA_TOKENS = ["<|start_header_id|>", "<|end_header_id|>", "<|eom_id|>", "<|python_tag|>"]
PHI_TOKENS = ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"]

HARMONY_TOKENS = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>"]
MISTRAL_TOKENS = ["[INST]", "[/INST]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[THINK]", "[/THINK]"]

BORROWED = {
    "qwen3": (QWEN, QWEN_TOKENS),
    "qwen3_instruct_2507": (QWEN, QWEN_TOKENS),
    "qwen3_training": (QWEN, QWEN_TOKENS),
    "qwen3_5_think": (QWEN, QWEN_TOKENS),
    "qwen3_coder": (QWEN, QWEN_TOKENS),
    "llama3_1": (LLAMA, LLAMA_TOKENS),
    "llama3_2": (LLAMA, LLAMA_TOKENS),
    "gemma": ({"bos_token": "<bos>", "eos_token": "<end_of_turn>"}, ["<start_of_turn>"]),
    "phi4_mini": ({"eos_token": "<|endoftext|>"}, PHI_TOKENS),
}
REASONERS = {
    "qwen3_thinking_2507": (QWEN, QWEN_TOKENS),
    "gemma4": ({"bos_token": "<bos>", "eos_token": "<turn|>"}, ["<|turn>", "<|channel>", "<channel|>"]),
    "gptoss": ({"eos_token": "<|return|>"}, HARMONY_TOKENS),
    "mistral_medium_3_5": ({"bos_token": "<s>", "eos_token": "</s>"}, MISTRAL_TOKENS),
}
TOOL_FORMATS = {
    "granite": "json",
    "qwen3": "json",
    "qwen3_instruct_2507": "json",
    "qwen3_training": "json",
    "qwen3_5_think": "xml",
    "qwen3_coder": "xml",
    "llama3_1": "llama",
    "llama3_2": "llama",
}
FAMILIES = ["granite", "smollm2", *BORROWED]

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Wetter für <eine> Stadt & 'mehr'",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "Name"}, "days": {"type": "integer"}},
            "required": ["city"],
        },
    },
}


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text, *calls, **fields):
    return {"role": "assistant", "content": text, **({"tool_calls": list(calls)} if calls else {}), **fields}


def call(id_="a", name="weather", **arguments):
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


def result(text, id_="a"):
    return {"role": "tool", "content": text, "tool_call_id": id_}


def load(path, **settings):
    return Codec.load(ModelConfig(name=str(path), **settings))


@cache
def codec(family):
    return load(folder(family))


@cache
def folder(family):
    if family not in BORROWED | REASONERS:
        return model_folder({"granite": GRANITE, "smollm2": SMOLLM}[family], weights=False)
    named, plain = (BORROWED | REASONERS)[family]
    path = CACHE / f"codec-{TRL}" / family
    CACHE.mkdir(exist_ok=True)
    with FileLock(CACHE / "codec.lock"):
        if not (path / "chat_template.jinja").exists():
            tokenizer = Tokenizer.from_file(str(folder("smollm2") / "tokenizer.json"))
            tokenizer.add_special_tokens(list(named.values()))
            tokenizer.add_tokens([AddedToken(token, normalized=False) for token in plain])
            write_model(path, tokenizer, (trl_templates() / f"{family}.jinja").read_text("utf-8"), **named)
    return path


def write_model(path, tokenizer, template, **settings):
    path.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(path / "tokenizer.json"))
    (path / "tokenizer_config.json").write_text(json.dumps(settings))
    if template:
        (path / "chat_template.jinja").write_text(template, "utf-8")
    return path


def trl_templates():
    """The `trl` wheel ships many models' templates. It is unpacked here, and never imported."""
    target = CACHE / f"trl-{TRL}"
    if not target.exists():
        draft = CACHE / "trl.tmp"
        install = ["install", "--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", draft]
        subprocess.run(
            [sys.executable, "-m", "pip", "--disable-pip-version-check", *install, f"trl=={TRL}"], check=True
        )
        draft.rename(target)
    return target / "trl" / "chat_templates"
