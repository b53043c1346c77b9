"""`recover`: rebuild a lost ledger, or take back a shard that was restored from a backup."""

from dataclasses import asdict

from openclaw.cli.common import Arguments, JsonFlag, console, counted, print_json


def recover(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Rebuild a lost or damaged ledger from the shards and the versions, or take back a restored shard."""
    from openclaw.config import load_config
    from openclaw.gateway.profile import Profile
    from openclaw.gateway.transcript import conversation_digests
    from openclaw.store import recovery

    config = load_config(arguments or [])
    profile = Profile.load(config.session.client_profiles)
    found = recovery.recover(config.data_dir, lambda turn: conversation_digests(turn, profile))
    lost = recovery.NOT_RECOVERABLE if found.rebuilt else ()
    if as_json:
        print_json(asdict(found) | {"not_recovered": lost})
        return

    amount = f"{counted(found.turns, 'turn')} and {counted(len(found.versions), 'version')}"
    lines = [f"Recovered {amount}. " + ("These are lost:" if lost else "The ledger was whole.")]
    lines += [f"  {what}" for what in lost]
    if found.turns or found.versions:
        lines += [
            "What the ledger did not know may have been taken back, so it waits until you choose:",
            "  openclaw-rl promote NAME                          serves one that `versions` lists",
            "  openclaw-rl replay replay.include_withdrawn=true  trains on the turns again",
        ]
    lines += [f"{path} cannot be read: {why}." for path, why in found.unreadable.items()]
    console.print("\n".join(lines), markup=False)
