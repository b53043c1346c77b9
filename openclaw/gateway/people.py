"""The owner's routes for listing, adding, re-keying and removing people."""

from functools import partial

from pydantic import ConfigDict, StrictBool
from starlette.requests import Request
from starlette.routing import Route

from openclaw.config.serving import GatewayConfig
from openclaw.gateway.accounts import caller
from openclaw.gateway.admin import json_route, refusing
from openclaw.gateway.body import parse_body
from openclaw.gateway.request import ApiError
from openclaw.gateway.wire.base import Shape, validated
from openclaw.observe.people import described, key_document
from openclaw.records import Json
from openclaw.store import serial
from openclaw.store.forgetting import PreviewOutdated
from openclaw.store.people import People, Person


class _NewPerson(Shape):
    """A misspelt `front_end` is refused, or all of that front end's users would be one person."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=False)

    name: str
    front_end: StrictBool = False


def people_routes(config: GatewayConfig) -> list[Route]:
    return [
        json_route("GET", "/api/people", _list),
        json_route("POST", "/api/people", partial(_add, owner_has_key=config.api_key is not None)),
        json_route("POST", "/api/people/{name:text}/key", _replace_key),
        json_route("GET", "/api/people/{name:text}/remove-preview", _preview_removal),
        json_route("DELETE", "/api/people/{name:text}", _remove),
    ]


def _people(http: Request) -> People:
    if (people := caller(http).people) is None:
        raise ApiError(403, "Only the owner's key may manage people.", code="owner_only")
    return people


def _list(http: Request) -> Json:
    people = _people(http)
    return {"people": [described(people, person) for person in people.all()]}


def _add(http: Request, owner_has_key: bool) -> Json:
    people = _people(http)
    if not owner_has_key:
        message = "With several people every request needs a key. Set gateway.api_key, and restart."
        raise ApiError(409, message, code="owner_needs_key")
    given = validated(_NewPerson, parse_body(http.state.body))
    with refusing(400, "person_refused"):
        return key_document(*people.add(given.name, given.front_end))


def _replace_key(http: Request) -> Json:
    people, name = _people(http), http.path_params["name"]
    with refusing(400, "person_refused"):
        return key_document(people.get(name), people.replace_key(name))


def _preview_removal(http: Request) -> Json:
    people = _people(http)
    with refusing(400, "person_refused"):
        going = people.going_with(people.get(http.path_params["name"]))
    return {"people": [described(people, person) for person in going], "token": _token(going)}


def _remove(http: Request) -> Json:
    people, shown = _people(http), http.query_params.get("expect")
    with refusing(400, "person_refused"):
        going = people.going_with(people.get(http.path_params["name"]))
        if shown not in (None, _token(going)):
            raise PreviewOutdated("Nothing was removed: who would go has changed since the preview.")
        removed = people.remove(going[0], expect=going if shown else None)
    return {"removed": [person.name for person in removed]}


def _token(going: list[Person]) -> str:
    return serial.digest(" ".join(person.id for person in going)).hex()
