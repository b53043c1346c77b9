"""Many conversations at once, with nothing to tell them apart but their history."""

import asyncio
import gc
import itertools

import aiohttp

from openclaw.gateway.linking import Placement
from openclaw.gateway.request import ChatRequest, Reply
from openclaw.records import Turn
from tests.gateway.harness import assistant, user
from tests.support.waiting import eventually

CHATS = 200
TURNS = 3


async def converse(url, chats):
    """Each chat opens like nine others and ends with the same words as all. Says what each turn was told."""
    told = {}

    async def chat(http, number):
        messages = [user(f"Topic {number // 10}")]
        for words in (f"Chat {number} objects", "Go on", None):
            async with http.post(f"{url}/v1/chat/completions", json={"messages": messages}) as response:
                answer = await response.json()
            if words:
                told[answer["id"]] = words
                messages += [assistant(answer["choices"][0]["message"]["content"]), user(words)]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        await asyncio.gather(*(chat(http, number) for number in range(chats)))
    return told


def test_200_interleaved_chats_get_no_wrong_link_and_leave_nothing_behind(gateway, engine):
    numbers = itertools.count()

    def answer(body):
        opening = "objects" not in engine.last_prompt
        return f"Reply {next(numbers)}" if opening else "OK"

    def round_of_chats():
        told = asyncio.run(converse(gateway.url, CHATS))
        assert len(told) == CHATS * (TURNS - 1)
        assert gateway.feedback().items() >= told.items()
        gateway.store.sessions.expire(0)
        gateway.store.shards.seal()
        return live_objects()

    engine.answer = answer
    level = round_of_chats()
    round_of_chats()
    assert gateway.status()["links"] == {"new": 2 * CHATS, "history": 2 * CHATS * (TURNS - 1)}
    assert (
        gateway.store.ledger.value("SELECT count(*) FROM replies") == 2 * CHATS
    )  # the last of each, unanswered
    assert not [each for each in gc.get_objects() if type(each) in (ChatRequest, Reply, Placement, Turn)]
    eventually(lambda: live_objects() - level < CHATS)


def live_objects():
    gc.collect()
    return len(gc.get_objects())
