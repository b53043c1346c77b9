"""The gateway's background work on people's stores: ending sessions, sealing, syncing and upkeep."""

import asyncio
from contextlib import suppress
from itertools import islice

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.gateway.accounts import Account, Accounts
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.people import People
from openclaw.store.rota import Rota
from openclaw.store.upkeep import Upkeep

TIDY_EVERY_S = 1.0
SYNC_EVERY_S = 0.5
UPKEEP_RETRY_S = 30.0
_OTHERS_A_ROUND = 4
"""Besides the owner, so that a round costs the same however many people there are."""


async def _next_round(rota: Rota, people: People, accounts: Accounts) -> list[tuple[Store, Account]]:
    """Whose stores a loop visits: the owner's always, and in turn the others that may have work."""
    with suppress(*STORE_ERRORS):  # the owner's own visit raises the alert
        await asyncio.to_thread(rota.refresh)
    visits = [(people.owner, accounts.owner)]
    others = (store for store in iter(rota.take, None) if not store.is_owner)
    for store in islice(others, _OTHERS_A_ROUND):
        with suppress(UserError, *STORE_ERRORS):  # removed meanwhile, or `Activity` raises the alert
            person = people.get(store.person)
            if person.id == store.person_id:
                visits.append((store, await accounts.of(person)))
    return visits


async def tidy_forever(config: Config, people: People, accounts: Accounts) -> None:
    """End idle sessions, seal finished turns, and store the counts and alerts that are only in memory."""
    rota, idle_s = Rota(people), config.session.idle_s
    while True:
        accounts.drop_removed()
        visits = await _next_round(rota, people, accounts)
        await asyncio.gather(*(account.recorder.tidy(idle_s) for _, account in visits))
        for store, _ in visits:
            rota.again(store, idle_s)
        await asyncio.gather(
            *(each.recorder.save() for each in accounts.in_use() if each.recorder.has_unsaved)
        )
        await asyncio.sleep(TIDY_EVERY_S)


async def sync_forever(accounts: Accounts) -> None:
    """No reply waits for the disk. This puts its turn there soon after."""
    while True:
        for account in accounts.in_use():
            if account is accounts.owner or account.recorder.has_unsynced:
                await account.recorder.sync()
        await asyncio.sleep(SYNC_EVERY_S)


async def upkeep_forever(config: Config, people: People, accounts: Accounts) -> None:
    """Run retention and compaction on a thread of their own, so that capture never queues behind them."""
    rota, loop = Rota(people), asyncio.get_running_loop()
    upkeeps: dict[str, Upkeep] = {}
    retry_at: dict[str, float] = {}
    while True:
        busy = False
        for store, account in await _next_round(rota, people, accounts):
            if (wait_s := retry_at.get(store.person_id, 0) - loop.time()) > 0:
                rota.again(store, wait_s)
                continue
            if store.person_id not in upkeeps:
                upkeeps[store.person_id] = Upkeep(store, config.retention.turn_days)
            try:
                has_more = await asyncio.to_thread(upkeeps[store.person_id].step)
            except (UserError, *STORE_ERRORS) as error:
                problem = f"Forgetting, retention or compaction is held up ({error}). It will go on."
                account.recorder.alert("upkeep", problem)
                retry_at[store.person_id] = loop.time() + UPKEEP_RETRY_S
                rota.again(store, UPKEEP_RETRY_S)
            else:
                account.recorder.alert("upkeep", None)
                busy |= has_more
                if has_more:
                    rota.again(store)
        await asyncio.sleep(0.05 if busy else TIDY_EVERY_S)
