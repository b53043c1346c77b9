"""A stand-in for an engine's client, whose models say what a test tells them to."""

import re

from openclaw.config import load_config
from openclaw.engine.client import Chunk
from openclaw.lessons.teacher import Model, Teacher
from openclaw.records import BASE


def answer(request, _prompt=""):
    """A reply that is on the request's topic, and is no echo."""
    return f"Here is what most people would do first, and why it works well. {request}"


class ScriptedModels:
    """`scripts[name](request, prompt)` is a model's whole reply. It goes on from any opening."""

    def __init__(self, codec, **scripts):
        self.scripts = {BASE: answer} | scripts
        self.prompts = []
        self._codec = codec

    async def generate(self, model, prompt_ids, sampling, stop_ids):
        self.prompts.append(prompt := self._codec.decode(prompt_ids))
        said = re.findall(r"user<\|end_of_role\|>(.*?)<\|end_of_text\|>", prompt, re.DOTALL)[-1]
        reply = self.scripts[model](said.split("\n\n")[0], prompt)
        start, end = "<tool_call>", "</tool_call>"
        ids = self._codec.encode_text(reply)
        if reply.startswith(start):
            marks = [self._codec._vocabulary.mark(each) for each in (start, end)]
            ids = self._codec._vocabulary.encode_marked(reply.replace(start, marks[0]).replace(end, marks[1]))
        ids = [*ids, stop_ids[0]][: sampling.max_tokens]
        return Chunk(ids, [-0.1] * len(ids), "stop")

    async def generate_top(self, model, prompt_ids, sampling, top_k, stop_ids):
        """Each token has a probability of 0.74, and the end of the reply 0.14."""
        chunk = await self.generate(model, prompt_ids, sampling, stop_ids)
        return [(id_, {stop_ids[0]: -2.0, id_: -0.3}) for id_ in chunk.ids]

    def teacher(self, store, tiny_model):
        config = load_config([f"model.name={tiny_model}", "model.device=cpu"])
        return Teacher(config, store, self._codec, Model(self, BASE), Model(self, BASE))
