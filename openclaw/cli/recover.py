"""`recover`: rebuild a lost ledger, or take back a shard that was restored from a backup."""

from dataclasses import asdict

from openclaw.cli.common import Arguments, JsonFlag, console, counted, print_json


def recover(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Rebuild a lost or damaged ledger from the shards and the versions, or take back a restored shard."""
    from openclaw.cli.data_dir import find_data_dir
    from openclaw.store import recovery

    found = recovery.recover(find_data_dir(arguments or []))
    lost = recovery.NOT_RECOVERABLE if found.rebuilt else ()
    if as_json:
        print_json(asdict(found) | {"not_recovered": lost})
        return

    turns = counted(found.turns, "turn")
    lines = [f"The ledger is whole. Took back {turns} of shards that were damaged."]
    if found.rebuilt:
        lines = [
            f"Recovered {turns} and {counted(len(found.versions), 'version')}. These are lost:",
            *(f"  {what}" for what in lost),
            "The base model serves, and no recovered turn is trained on, until you choose:",
            "  openclaw-rl promote NAME                          serves one that `versions` lists",
            "  openclaw-rl replay replay.include_withdrawn=true  trains on the turns again",
        ]
    lines += [f"{path} cannot be read: {why}." for path, why in found.unreadable.items()]
    console.print("\n".join(lines), markup=False)
