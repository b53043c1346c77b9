"""What the owner is shown of people, the same by the command and by the routes."""

from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.store import STORE_ERRORS
from openclaw.store.people import People, Person


def described(people: People, person: Person) -> Json:
    """A person, and how much their store holds. One that cannot be read has a `problem` instead."""
    own = "own" if people.has_key(person) else "none"
    entry: Json = {
        "name": person.name,
        "front_end": person.front_end,
        "access": "owner" if not person.id else "spoken_for" if person.via else own,
        "created_at": person.created_at,
        "folder": str(people.folder / person.id if person.id else people.owner.data_dir),
    }
    if person.front_end and own == "own":
        entry["access"] = "front_end"
    try:
        store = people.store(person)
        return entry | {
            "turns": store.turns.counts().captured,
            "lessons": sum(store.lessons.counts().values()),
            "versions": sum(store.versions.counts().values()),
            "version": store.versions.current(),
            "problem": None,
        }
    except (UserError, *STORE_ERRORS) as error:
        return entry | dict.fromkeys(("turns", "lessons", "versions", "version")) | {"problem": str(error)}


def key_document(person: Person, key: str) -> Json:
    return {"name": person.name, "key": key, "front_end": person.front_end}
