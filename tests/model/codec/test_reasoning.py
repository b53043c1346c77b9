"""Each family's reasoning is told from its answer, and the teacher and the gate get past it."""

import asyncio

import pytest

from openclaw.engine.client import Chunk
from openclaw.lessons.teacher import NO_THINKING, past_reasoning
from tests.model.codec.models import codec, user

REPLIES = {
    "qwen3_thinking_2507": "Hm.\n</think>\n\nBlue.",
    "gemma4": "<|channel>thought\nHm.\n<channel|>Blue.",
    "gptoss": "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Blue.",
    "mistral_medium_3_5": "[THINK]Hm.[/THINK]Blue.",
}
ANSWER_STARTS = {
    "qwen3_thinking_2507": "<think>\n\n</think>\n\n",
    "gptoss": "<|start|>assistant<|channel|>final<|message|>",
    "mistral_medium_3_5": "[/INST][THINK][/THINK]",
}


def ids_of(family, reply):
    """With its tags as the single tokens that the model writes."""
    vocabulary = codec(family)._vocabulary
    return vocabulary.encode_marked(vocabulary.mark(reply))


def read(codec, prompt, ids):
    parser = codec.reply_parser(prompt)
    for id_ in ids:
        parser.feed([id_])
    parser.finish()
    return parser.message


class Saying:
    def __init__(self, ids):
        self._ids = ids

    async def generate(self, version, prompt, sampling, stop_ids):
        ids = self._ids[: sampling.max_tokens]
        return Chunk(ids, [0.0] * len(ids), "length")


@pytest.mark.parametrize("family", REPLIES)
def test_reasoning_is_kept_apart_from_the_answer(family):
    prompt = codec(family).encode_prompt([user("Colour?")], template_args={"enable_thinking": True})
    message = read(codec(family), prompt, ids_of(family, REPLIES[family]))
    assert (message["reasoning_content"].strip(), message["content"]) == ("Hm.", "Blue.")


@pytest.mark.parametrize("family", ["qwen3_thinking_2507", "gptoss", "mistral_medium_3_5"])
def test_a_model_that_reasons_unasked_is_prompted_from_where_its_answer_starts(family):
    direct = asyncio.run(past_reasoning(codec(family), Saying(ids_of(family, REPLIES[family]))))
    prompt = direct.encode_prompt([user("Colour?")], template_args=NO_THINKING)
    assert direct.decode(prompt).endswith(ANSWER_STARTS[family])
    assert read(direct, prompt, direct.encode_text("Blue.")) == {"role": "assistant", "content": "Blue."}


@pytest.mark.parametrize("family", ["granite", "qwen3", "gemma4"])
def test_a_model_that_answers_at_once_keeps_its_prompts(family):
    own = codec(family)
    assert asyncio.run(past_reasoning(own, Saying(own.encode_text("Blue.")))) is own
