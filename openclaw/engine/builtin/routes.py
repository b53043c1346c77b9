"""vLLM's routes over the built-in engine. Replies are token ids: `text` stays empty."""

from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from openclaw.engine.builtin.engine import Engine
from openclaw.engine.builtin.job import Job, Token
from openclaw.engine.builtin.request import AdapterName, AdapterSource, Completion, parse
from openclaw.engine.http_server import Frames, Handler
from openclaw.records import Json


def routes(engine: Engine) -> dict[str, Handler]:
    async def completions(body: Json) -> Json | Frames:
        job = engine.accept(parse(Completion, body))
        if job.request.stream:
            return frames(job)
        async with aclosing(engine.generate(job)) as tokens:
            return _completion(job, [token async for token in tokens], first=True)

    async def frames(job: Job) -> Frames:
        first = True
        async with aclosing(engine.generate(job)) as tokens:
            async for token in tokens:
                yield _completion(job, [token], first=first)
                first = False

    async def health(_: Json) -> Json:
        return {"requests": len(engine.jobs)}

    async def models(_: Json) -> Json:
        base = engine.info.model
        cards = [{"id": base, "root": base, "parent": None, "max_model_len": engine.info.max_context}]
        cards += [{"id": name, "parent": base} for name in engine.adapters]
        return {"object": "list", "data": [card | {"object": "model"} for card in cards]}

    async def load(body: Json) -> Json:
        source = parse(AdapterSource, body)
        await engine.load_adapter(source.lora_name, Path(source.lora_path))
        return {}

    async def unload(body: Json) -> Json:
        engine.unload_adapter(parse(AdapterName, body).lora_name)
        return {}

    async def sleep(_: Json) -> Json:
        await engine.sleep()
        return {}

    async def wake(_: Json) -> Json:
        await engine.wake()
        return {}

    async def is_sleeping(_: Json) -> Json:
        return {"is_sleeping": engine.asleep}

    return {
        "POST /v1/completions": completions,
        "GET /health": health,
        "GET /v1/models": models,
        "POST /v1/load_lora_adapter": load,
        "POST /v1/unload_lora_adapter": unload,
        "POST /sleep": sleep,
        "POST /wake_up": wake,
        "GET /is_sleeping": is_sleeping,
    }


def _completion(job: Job, tokens: Sequence[Token], *, first: bool) -> Json:
    request = job.request
    choice: Json = {
        "index": 0,
        "text": "",
        "token_ids": [token.id for token in tokens],
        "prompt_token_ids": request.prompt if first else None,
        "finish_reason": tokens[-1].finish_reason,
        "logprobs": None,
    }
    if request.logprobs is not None:
        choice["logprobs"] = {
            "token_logprobs": [token.logprobs[token.id] for token in tokens],
            "top_logprobs": [{f"token_id:{id_}": p for id_, p in token.logprobs.items()} for token in tokens],
        }
    if request.prompt_logprobs is not None:
        entries = [{str(id_): {"logprob": p} for id_, p in entry.items()} for entry in job.prompt_logprobs]
        choice["prompt_logprobs"] = [None, *entries]
    answer: Json = {"object": "text_completion", "model": request.model, "choices": [choice]}
    if tokens[-1].finish_reason:
        answer["usage"] = {
            "prompt_tokens": len(request.prompt),
            "completion_tokens": job.reply_length,
            "total_tokens": len(job.ids),
            "prompt_tokens_details": {"cached_tokens": job.reused},
        }
    return answer
