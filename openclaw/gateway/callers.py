"""Who is calling: the holder of the request's key, or the user whom a front end's key speaks for."""

import asyncio
import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from openclaw.config.serving import LOOPBACK_HOSTS, GatewayConfig
from openclaw.errors import UserError
from openclaw.gateway.accounts import Account, Accounts
from openclaw.gateway.body import parse_body
from openclaw.gateway.request import ApiError
from openclaw.store import STORE_ERRORS
from openclaw.store.people import OWNER, People, Person, TooManyUsers, UnknownPerson

USER_HEADERS = ("x-openwebui-user-id", "x-openclaw-user")

_NO_USER = (
    "This is a front end's key, so the request must name its user. In Open WebUI, set "
    "ENABLE_FORWARD_USER_INFO_HEADERS=true. Others send the header X-OpenClaw-User or the field `user`."
)
_TWO_USERS = "The request names two different users, so it is not known which of them the front end meant."


class Callers:
    """Reads the list of people for every request, so a new, replaced or removed key counts at once."""

    def __init__(self, config: GatewayConfig, people: People, accounts: Accounts) -> None:
        self._owners_key = config.api_key.get_secret_value().encode() if config.api_key else None
        self._people = people
        self._accounts = accounts

    def check_visitor(self, headers: Headers) -> None:
        """For a route that needs no key."""
        if self._owners_key is None:
            _require_local(headers)

    def key_holder(self, headers: Headers) -> Person:
        """Raises `ApiError` unless the request has a valid key, or the owner is alone and has set none."""
        if self._owners_key is None and not self._people.several():
            _require_local(headers)
            return OWNER
        holders = {person for key in _offered_keys(headers) if (person := self._holder_of(key))}
        if len(holders) > 1:
            raise _unauthorized("`Authorization` and `x-api-key` hold different keys. Send only yours.")
        if not holders:
            advice = "" if self._owners_key else " The owner must set gateway.api_key, and restart."
            raise _unauthorized(f"Send your key as `Authorization: Bearer` or `x-api-key`.{advice}")
        return holders.pop()

    async def account(self, person: Person) -> Account:
        with _opening():
            return await self._accounts.of(person)

    async def user_of(self, front_end: Person, headers: Headers, body: bytes) -> Person:
        """A request that names nobody is refused: served as the front end, all its users would mix."""

        def find() -> Person:
            try:
                return self._people.spoken_for(front_end, _named_user(headers, body))
            except UnknownPerson:
                raise
            except UserError as error:
                code = "too_many_users" if isinstance(error, TooManyUsers) else "user_required"
                raise ApiError(403, str(error), code=code) from error

        with _opening():
            return await asyncio.to_thread(find)

    def confirm(self, headers: Headers, account: Account) -> None:
        """For a request under way. Raises `ApiError` if its key was replaced, or its person removed."""
        if account is not self._accounts.owner:  # whose key changes only with a restart
            self.key_holder(headers)
            if account.recorder.is_orphaned():
                raise _unauthorized(f"{account.person.name} has been removed.")

    def sole_account(self) -> Account | None:
        """The owner's, if there is nobody else whose request a refused one could have been."""
        return None if self._people.several() else self._accounts.owner

    def _holder_of(self, key: bytes) -> Person | None:
        if self._owners_key and hmac.compare_digest(key, self._owners_key):
            return OWNER
        try:
            return self._people.by_key(key.decode("latin-1")) if self._people.several() else None
        except STORE_ERRORS as error:
            raise ApiError(
                503, "Keys cannot be checked: the store is failing.", code="store_error"
            ) from error


@contextmanager
def _opening() -> Iterator[None]:
    try:
        yield
    except UnknownPerson as error:
        raise _unauthorized(str(error)) from error
    except (UserError, *STORE_ERRORS) as error:
        raise ApiError(503, f"Your store cannot be opened: {error}", code="store_error") from error


def _unauthorized(message: str) -> ApiError:
    return ApiError(401, message, code="invalid_api_key")


def _offered_keys(headers: Headers) -> set[bytes]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
    return {key.encode("latin-1") for key in offered if key}


def _named_user(headers: Headers, body: bytes) -> str:
    """Open WebUI names its user in a header, and LibreChat in `user` or Anthropic's `metadata.user_id`.

    The fields never count in a request of Open WebUI's, which passes on any that its user has added.
    Two headers, or two fields, must agree: the front end sets one, and its user may have added the other.
    """
    names: list[object] = [
        name.encode("latin-1").decode(errors="backslashreplace")  # the server reads headers as Latin-1
        for header in USER_HEADERS
        for name in headers.getlist(header)
    ]
    if not names and body.strip() and not any(header.startswith("x-openwebui-") for header in headers):
        fields = parse_body(body)
        metadata = fields.get("metadata")
        given = fields.get("user"), isinstance(metadata, dict) and metadata.get("user_id")
        names = [name for name in given if name]
    if any(name != names[0] for name in names):
        raise UserError(_TWO_USERS)
    match names:
        case [str(name), *_] if name and "{{" not in name:  # an unfilled template would mix users
            return name
    raise UserError(_NO_USER)


def _require_local(headers: Headers) -> None:
    if not _is_local(headers):
        raise ApiError(
            403,
            "Without a key the gateway refuses a foreign Host or Origin, so that a web page cannot "
            "train your model. Set gateway.api_key to allow it.",
            code="foreign_origin",
        )


def _is_local(headers: Headers) -> bool:
    """A foreign Host is DNS rebinding. A page on another port of this machine is a foreign Origin too."""
    if (
        headers.get("sec-fetch-site") in ("cross-site", "same-site")
        and headers.get("sec-fetch-dest") != "document"
    ):
        return False  # an image or a script in another site's page, which sends no Origin
    try:
        host = urlsplit(f"//{headers.get('host', '')}")
        origin = urlsplit(headers["origin"]) if "origin" in headers else host
        return (
            host.hostname in LOOPBACK_HOSTS and origin.hostname in LOOPBACK_HOSTS and origin.port == host.port
        )
    except ValueError:
        return False
