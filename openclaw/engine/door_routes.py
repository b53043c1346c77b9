"""What the door serves to the other stages. It looks like an engine whose models are the versions."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial

from openclaw.engine.admission import Admission
from openclaw.engine.client import Chunk, EngineClient, EngineUnavailable
from openclaw.engine.json_app import Frames, Handler
from openclaw.engine.replica import Replica, State
from openclaw.records import BASE, Json


def door_routes(replicas: Sequence[Replica], admission: Admission) -> dict[str, Handler]:
    def live(among: Sequence[Replica]) -> list[Replica]:
        return [replica for replica in among if replica.state is not State.DOWN]

    async def completions(among: Sequence[Replica], body: Json) -> Json | Frames:
        def streamed(client: EngineClient, model: str) -> AsyncGenerator[Chunk, None]:
            return client.stream_body(body | {"model": model})

        async def plain(client: EngineClient, model: str) -> Frames:
            yield await client.complete(body | {"model": model})

        version, prompt = str(body.get("model")), body.get("prompt")
        prompt_tokens = len(prompt) if isinstance(prompt, list) else 0
        if body.get("stream"):
            return _frames(admission.run(among, version, streamed, prompt_tokens))
        (answer,) = [answer async for answer in admission.run(among, version, plain, prompt_tokens)]
        return answer

    async def models(among: Sequence[Replica], _: Json) -> Json:
        await admission.hold_until(lambda: live(among))
        window = min(replica.info.max_context for replica in live(among))
        return {"data": [{"id": BASE, "max_model_len": window}]}

    async def health(_: Json) -> Json:
        if not live(replicas):
            raise EngineUnavailable("The engine is down.")
        return {}

    async def live_paths(_: Json) -> Json:
        await admission.hold_until(lambda: live(replicas))
        return {"paths": [path for path, replica in paths.items() if replica.state is not State.DOWN]}

    async def sleep(body: Json) -> Json:
        await health(body)
        # Shielded: were the caller to die now, the engine could fall asleep after we had found it awake.
        await asyncio.shield(asyncio.gather(*(replica.sleep() for replica in live(replicas))))
        return {}

    async def wake(_: Json) -> Json:
        await asyncio.shield(asyncio.gather(*(replica.tend() for replica in live(replicas))))
        return {}

    paths = {f"/replicas/{index}": replica for index, replica in enumerate(replicas)}
    routes: dict[str, Handler] = {
        "GET /health": health,
        "GET /replicas": live_paths,
        "POST /sleep": sleep,
        "POST /wake_up": wake,
    }
    for path, among in [("", replicas), *((path, [replica]) for path, replica in paths.items())]:
        routes[f"POST {path}/v1/completions"] = partial(completions, among)
        routes[f"GET {path}/v1/models"] = partial(models, among)
    return routes


async def _frames(chunks: AsyncGenerator[Chunk, None]) -> Frames:
    async with aclosing(chunks):
        async for chunk in chunks:
            choice = {"token_ids": chunk.ids, "logprobs": {"token_logprobs": chunk.logprobs}}
            yield {"choices": [choice | {"finish_reason": chunk.finish_reason}]}
