"""What the owner is shown of people, the same by the command and by the routes."""

from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.store import STORE_ERRORS
from openclaw.store.people import OWNER, People, Person


def described(people: People, person: Person) -> Json:
    """A person, and how much their store holds. One that cannot be read has a `problem` instead."""
    entry: Json = {
        "name": person.name,
        "front_end": person.front_end,
        "access": _access(people, person),
        "created_at": person.created_at,
        "folder": str(people.folder / person.id if person.id else people.owner.data_dir),
    }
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


def _access(people: People, person: Person) -> str:
    if person == OWNER:
        return "owner"
    if person.via:
        return "spoken_for"
    if not people.has_key(person):
        return "none"
    return "front_end" if person.front_end else "own"


def key_document(person: Person, key: str) -> Json:
    return {"name": person.name, "key": key, "front_end": person.front_end}
