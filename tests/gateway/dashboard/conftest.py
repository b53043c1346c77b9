"""The dashboard in real Chromium, on a real gateway. Each test is a new person, whose store starts empty."""

import itertools
from contextlib import ExitStack
from unittest.mock import patch

import httpx
import pytest
from playwright.sync_api import expect

from benchmarks.screenshot import chromium
from openclaw.model.codec import Codec
from openclaw.store.people import People
from tests.gateway.dashboard.driving import OWNER_KEY
from tests.gateway.harness import Gateway, gateway_config, running

PATIENCE_MS = 60_000
_NAMES = (f"person-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def owner(tmp_path_factory, tiny_model, codec, _served_engine):
    engine, url = _served_engine
    engine.reset()
    config = gateway_config(tmp_path_factory.mktemp("keyed"), tiny_model, url, gateway={"api_key": OWNER_KEY})
    with ExitStack() as stack:
        with patch.object(Codec, "load", return_value=codec):
            gateway = stack.enter_context(running(config, engine))
        gateway.http.headers["x-api-key"] = OWNER_KEY
        yield gateway


@pytest.fixture
def me(owner, engine):
    people = People(owner.store)
    person, key = people.add(next(_NAMES))
    with httpx.Client(base_url=owner.url, headers={"x-api-key": key}, timeout=60, trust_env=False) as http:
        yield Gateway(owner.url, http, people.store(person), engine)


@pytest.fixture(scope="module")
def browser(owner):
    """Playwright runs an event loop on this thread, and the gateway can stop only once that has ended."""
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, owner):
    """It must raise no error, break no policy, and ask nothing of any other host."""
    problems = []
    with browser.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(owner.url) or problems.append(sent.url))
        yield page
    assert not problems


@pytest.fixture
def visit(page, me):
    """Opens an address of the page, and unlocks it."""

    def visit(address="", person=me):
        page.goto(f"{person.url}/ui#{address}")
        page.get_by_label("Key").fill(person.http.headers["x-api-key"])
        page.keyboard.press("Enter")
        expect(page.locator("nav a").first).to_be_visible()

    return visit
