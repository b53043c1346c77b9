"""The people of a `data_dir`, their keys, and the store of each.

`data_dir` is the store of `default`, the owner, and its ledger lists the others. Each of them has a whole
store in `people/<id>/`, so no query can mix two people. `activity` tells which stores may have work.
"""

import hashlib
import re
import secrets
import shutil
import time
import unicodedata
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from openclaw.errors import UserError
from openclaw.records import OWNER_NAME
from openclaw.store import PERSON_FILE, STORE_ERRORS, Store, serial
from openclaw.store.files import empty_logs, sync, write_whole

MOST_USERS = 1000
"""Of one front end."""
LONGEST_NAME = 40
LONGEST_USER_ID = 200

_NAME = re.compile(r"[\w.@-]+")
_COLUMNS = "name, id, front_end, created_at, via"
_READER_TIMEOUT_S = 10.0
_REPLACED_KEYS = "replaced_keys"
"""In a person's folder: an empty file for each digest, so that an older ledger cannot bring the key back."""


@dataclass(frozen=True)
class Person:
    name: str
    """A front end's user is named `FRONT_END/USER_ID`."""
    id: str
    """Opaque and never given again. It names their folder. Empty for the owner."""
    front_end: bool = False
    """Their key may say whom it speaks for."""
    created_at: float | None = None
    via: str | None = None
    """The id of the front end that speaks for them."""


OWNER = Person(OWNER_NAME, "")


class UnknownPerson(UserError):
    """Nobody has that name, or they have just been removed."""


class TooManyUsers(UserError):
    """A front end has `MOST_USERS` already."""


class People:
    """Every answer comes from the owner's ledger, so another process's change shows at once.

    Threads may share one.
    """

    def __init__(self, store: Store) -> None:
        self.owner = store.owner
        self.folder = self.owner.data_dir / "people"
        self._ledger = self.owner.ledger
        self._stores: dict[str, Store] = {}
        self._lock = FileLock(self.owner.data_dir / "run" / "people.lock")

    def several(self) -> bool:
        """Whether there is anybody but the owner. While the ledger fails: whether there ever was."""
        try:
            return bool(self._ledger.value("SELECT 1 FROM people"))
        except STORE_ERRORS:
            return self.folder.exists()

    def all(self) -> list[Person]:
        """The owner, and then the others as they were added."""
        return [OWNER, *self._select("true")]

    def get(self, name: str) -> Person:
        """Raises `UnknownPerson`."""
        if person := self._find(name):
            return person
        raise UnknownPerson(f"There is no person {name!r}. `openclaw-rl people` lists them.")

    def by_key(self, key: str) -> Person | None:
        """Never the owner, whose key is a setting. Only digests are compared, so timing tells nothing."""
        found = self._select("key_digest = ?", digest := _digest(key))
        return found[0] if found and not self._is_revoked(found[0], digest) else None

    def has_key(self, person: Person) -> bool:
        digest = self._key_digest(person)
        return digest is not None and not self._is_revoked(person, digest)

    def going_with(self, person: Person) -> list[Person]:
        """Whom `remove` would erase: the person, and then the users of a front end."""
        if person == OWNER:
            raise UserError("The owner cannot be removed. `openclaw-rl forget` erases their chats.")
        return [person, *self._select("via = ?", person.id)]

    def store(self, who: str | Person) -> Store:
        """Raises `UnknownPerson`. A `Person` who was removed never gets the store of a later namesake."""
        person = self.get(who) if isinstance(who, str) else who
        if not person.id:
            return self.owner
        self.folder_of(person)
        return self._stores.get(person.id) or self._stores.setdefault(person.id, self._open(person))

    def folder_of(self, person: Person) -> Path:
        """Not for the owner. Raises `UnknownPerson` if they were removed, or `UserError` if it is lost."""
        folder = self.folder / person.id
        if folder.is_dir():
            return folder
        self._stores.pop(person.id, None)
        if folder.exists() or not self._select("id = ?", person.id):
            raise UnknownPerson("That person has been removed.")
        raise UserError(
            f"{folder}, a person's folder, is missing. Put it back from a backup, or remove them "
            "with `openclaw-rl people remove`."
        )

    def add(self, name: str, front_end: bool = False) -> tuple[Person, str]:
        """Returns the person and their key, of which only a digest is kept."""
        name, key = valid_name(name), _new_key()
        if self.owner.versions.kind() == "full":
            raise UserError(
                "Full weights are one person's, and the loop last ran with train.weights=full. "
                "Start it with train.weights=lora, or give them another data_dir."
            )
        with self._lock:
            if taken := self._find(name):
                raise UserError(f"There is already a person {taken.name!r}. Choose another name.")
            return self._create(name, front_end=front_end, key=key), key

    def replace_key(self, name: str) -> str:
        """Returns the new key. The old one stops working at once."""
        person, key = self.get(name), _new_key()
        if person == OWNER:
            raise UserError("The owner's key is a setting. Change gateway.api_key, and restart.")
        if person.via:
            raise UserError(f"{person.name} has no key: their front end speaks for them.")
        with self._lock, self._ledger.durably():
            if old := self._key_digest(person):
                write_whole(self.folder_of(person) / _REPLACED_KEYS / old.hex(), b"")
            self._ledger.execute("UPDATE people SET key_digest = ? WHERE id = ?", _digest(key), person.id)
        return key

    def spoken_for(self, front_end: Person, user_id: str) -> Person:
        """A front end's user, who becomes a person without a key on first sight.

        Raises `TooManyUsers`, or `UserError` for an id that cannot be one.
        """
        if not front_end.front_end:
            raise UserError("Only the key of a front end may say whom it speaks for.")
        if not (0 < len(user_id) <= LONGEST_USER_ID and user_id.isprintable() and user_id.strip()):
            raise UserError(f"A user's id must be 1 to {LONGEST_USER_ID} printable characters.")
        name = f"{front_end.name}/{user_id}"
        query = "via = ? AND folded = ?", front_end.id, _folded(name)
        if known := self._select(*query):
            return known[0]
        with self._lock:
            if known := self._select(*query):
                return known[0]
            if not self._select("id = ?", front_end.id):
                raise UnknownPerson("That front end has been removed.")
            if self._ledger.value("SELECT count(*) FROM people WHERE via = ?", front_end.id) >= MOST_USERS:
                raise TooManyUsers(
                    f"This front end has {MOST_USERS} users, the most it can have. Its owner can make room "
                    "with `openclaw-rl people remove`."
                )
            return self._create(name, via=front_end.id)

    def remove(self, who: str | Person, expect: list[Person] | None = None) -> list[Person]:
        """Erase a person whole, and a front end with its users. Returns them all.

        With `expect`, it erases exactly those people or nobody.
        One transaction ends their keys. `finish_removals` does the rest, and any process can do it again.
        """
        with self._lock:
            removed = self.going_with(self.get(who) if isinstance(who, str) else who)
            if expect not in (None, removed):
                raise UserError(
                    "Nothing was removed: who would go has changed since you were asked. Try again."
                )
            with self._ledger.durably(), self._ledger.transaction():
                for each in removed:
                    self._ledger.execute("INSERT OR IGNORE INTO pending_removal VALUES (?)", each.id)
                self._ledger.execute("DELETE FROM people WHERE id IN pending_removal")
            self._erase_pending()
        return removed

    def finish_removals(self) -> bool:
        """Complete a removal whose process died or failed. Whether there was one."""
        if self._ledger.value("SELECT 1 FROM pending_removal"):
            with suppress(Timeout), self._lock.acquire(blocking=False):
                self._erase_pending()
                return True
        return False

    def unlisted(self) -> list[Path]:
        """The folders of people whom the ledger does not know, as after it was put back from a backup."""
        with self._lock:
            query = "SELECT id FROM people UNION SELECT id FROM pending_removal"
            known = {person_id for (person_id,) in self._ledger.execute(query)}
            folders = (path.parent for path in self.folder.glob(f"*/{PERSON_FILE}"))
            return sorted(folder for folder in folders if folder.name not in known)

    def recover(self) -> tuple[list[Person], dict[str, str]]:
        """Make the list agree with the folders. Whoever comes back has no key until they are given one.

        Returns those people, and why each other folder was passed over.
        """
        found, passed_over = [], {}
        with self._lock:
            for person in self.all()[1:]:
                if (self.folder / person.id).is_file():  # removed since the ledger was copied
                    self._ledger.execute("DELETE FROM people WHERE id = ?", person.id)
            for aside in self.folder.glob("*.removed"):
                self._ledger.execute("DELETE FROM people WHERE id = ?", aside.stem)
                self._erase_folder(aside.stem)
            for folder in self.unlisted():
                try:
                    found.append(self._take_back(folder))
                except UserError as error:
                    passed_over[str(folder)] = str(error)
        return found, passed_over

    def _key_digest(self, person: Person) -> bytes | None:
        digest: bytes | None = self._ledger.value("SELECT key_digest FROM people WHERE id = ?", person.id)
        return digest

    def _is_revoked(self, person: Person, digest: bytes) -> bool:
        """Whether the key was replaced or the person removed, which a ledger from a backup does not know."""
        folder = self.folder / person.id
        return folder.is_file() or (folder / _REPLACED_KEYS / digest.hex()).exists()

    def _take_back(self, folder: Path) -> Person:
        try:
            record = serial.loads((folder / PERSON_FILE).read_bytes())
            person = Person(**record | {"id": folder.name})
            taken = self._find(person.name)
        except (ValueError, TypeError, AttributeError):
            raise UserError(f"its {PERSON_FILE} is damaged") from None
        if taken:
            raise UserError(f"it belongs to an earlier {person.name!r}, and another has that name now")
        self._enter(person, None)
        return person

    def _erase_pending(self) -> None:
        for (person_id,) in self._ledger.execute("SELECT id FROM pending_removal").fetchall():
            self._erase_folder(person_id)
        empty_logs(self.owner.data_dir)
        self._ledger.scrub(_READER_TIMEOUT_S)
        self._ledger.execute("DELETE FROM pending_removal")

    def _erase_folder(self, person_id: str) -> None:
        """An empty file takes the folder's place, so that a step under way can write nothing there."""
        folder, aside = self.folder / person_id, self.folder / f"{person_id}.removed"
        self._stores.pop(person_id, None)
        aside.mkdir(mode=0o700, parents=True, exist_ok=True)
        while not folder.is_file():
            if folder.is_dir():
                folder.rename(aside / secrets.token_hex(4))
            folder.touch(0o600)
        sync(self.folder)
        shutil.rmtree(aside)

    def _create(
        self, name: str, *, front_end: bool = False, via: str | None = None, key: str | None = None
    ) -> Person:
        person = Person(name, secrets.token_hex(8), front_end, time.time(), via)
        folder = self.folder / person.id
        try:
            self._stores[person.id] = self._open(person)
            if model := self.owner.models.current():
                self._stores[person.id].models.change(model)
            write_whole(folder / PERSON_FILE, serial.dumps(person))
            sync(self.folder)
            self._enter(person, key)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return person

    def _enter(self, person: Person, key: str | None) -> None:
        row = asdict(person) | {"folded": _folded(person.name), "key_digest": key and _digest(key)}
        with self._ledger.durably():
            self._ledger.insert("people", row)

    def _open(self, person: Person) -> Store:
        return Store(self.folder / person.id, owner=self.owner, person=person.name)

    def _find(self, name: str) -> Person | None:
        if is_owner(name):
            return OWNER
        return next(iter(self._select("folded = ?", _folded(name))), None) if name.isprintable() else None

    def _select(self, condition: str, *parameters: object) -> list[Person]:
        query = f"SELECT {_COLUMNS} FROM people WHERE {condition} ORDER BY rowid"
        rows = self._ledger.execute(query, *parameters)
        return [Person(name, id_, bool(front_end), at, via) for name, id_, front_end, at, via in rows]


def store_of_run(data_dir: Path, name: str) -> Store:
    """The store that a replay or an evaluation is for. Its error is logged, and so does not name them."""
    try:
        return People(Store(data_dir)).store(name)
    except UnknownPerson:
        raise UserError(
            "The person whom this is for has been removed, or was never added. "
            "`openclaw-rl people` lists who there is."
        ) from None


def is_owner(name: str) -> bool:
    return _folded(name) == OWNER_NAME


def valid_name(name: str) -> str:
    """The name as it is stored, or a `UserError`. No name is ever part of a path."""
    name = unicodedata.normalize("NFKC", name)
    unmarked = "".join(each for each in name if unicodedata.category(each) not in ("Mn", "Mc"))
    if len(name) > LONGEST_NAME or not name[:1].isalnum() or not _NAME.fullmatch(unmarked):
        raise UserError(
            f"{name[: 2 * LONGEST_NAME]!r} cannot be a name. Use up to {LONGEST_NAME} letters, digits and "
            "`.`, `_`, `-` or `@`, with a letter or digit first."
        )
    return name


def _folded(name: str) -> str:
    """A name that the owner gave is compared whatever its case. A front end's id is compared exactly."""
    given, slash, user_id = name.partition("/")
    return unicodedata.normalize("NFKC", given).casefold() + slash + user_id


def _new_key() -> str:
    return f"ocrl-{secrets.token_urlsafe(32)}"


def _digest(key: str) -> bytes:
    """A key has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).digest()
