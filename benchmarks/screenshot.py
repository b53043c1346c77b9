"""Save the README's pictures of the dashboard: python -m benchmarks.screenshot [KEY=VALUE]...

It starts `up` on a new `data_dir`, teaches it in a chat, and waits until that has been trained.
"""

import argparse
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import Browser, sync_playwright

from tests.support.loop import running
from tests.support.models import GRANITE

IMAGES = Path(__file__).parents[1] / "docs" / "images"
CHROMIUM_VARIABLE = "OPENCLAW_RL_CHROMIUM"

_TRAINING_S = 1800
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
)


@contextmanager
def chromium() -> Iterator[Browser]:
    """The system's Chromium, which can reach loopback and no other host."""
    path = os.environ.get(CHROMIUM_VARIABLE) or next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        raise FileNotFoundError(f"Chromium is not on PATH. Install it, or set {CHROMIUM_VARIABLE}.")
    only_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*_QUIET, only_host]) as browser,
    ):
        yield browser


def teach(http: httpx.Client, wait_until_drawn: Callable[[], object]) -> None:
    """Say a wish and a fact, and send a complaint that is only suggested."""

    def chat(*said: str) -> str:
        messages = []
        for words in said:
            messages.append({"role": "user", "content": words})
            body = {"model": "openclaw-rl", "messages": messages, "max_tokens": 64, "seed": 0}
            answer = http.post("/v1/chat/completions", json=body).raise_for_status().json()
            messages.append(answer["choices"][0]["message"])
        return answer["id"]

    complaint = {
        "id": chat("Write a toast for my sister's wedding."),
        "score": -1,
        "text": "Too formal.",
    }
    http.post("/v1/feedback", json=complaint).raise_for_status()
    chat("How do I cook rice?", 'Whenever I ask about cooking, start your answer with "Chef\'s note:".')
    wait_until_drawn()
    http.post("/api/lessons", json={"text": "Our staging server is called heron-2."}).raise_for_status()


def save(browser: Browser, url: str, folder: Path, key: str | None = None) -> list[Path]:
    """The front page, light and dark."""
    pictures = {"light": folder / "dashboard.png", "dark": folder / "dashboard-dark.png"}
    with browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=2) as page:
        page.goto(f"{url}/ui")
        if key:
            page.get_by_label("Key").fill(key)
            page.keyboard.press("Enter")
        page.locator(".lesson").first.wait_for()
        page.evaluate("document.fonts.ready")
        for scheme, path in pictures.items():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=path, full_page=True)
    return list(pictures.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help=f"for `up`. The model is {GRANITE}")
    parser.add_argument("--folder", type=Path, default=IMAGES)
    options = parser.parse_args()
    with (
        TemporaryDirectory() as scratch,
        running("up", Path(scratch), f"model.name={GRANITE}", *options.settings) as loop,
    ):
        teach(loop.http, lambda: loop.wait_for(lambda now: not now["lessons"]["waiting_to_be_drawn"]))
        status = loop.wait_for(lambda now: not now["trainer"]["busy"], _TRAINING_S)
        if not status["lessons"]["learned"]:
            raise SystemExit(
                f"No lesson was learned, so no picture was taken. {status['trainer']['last_step']}"
            )
        key = loop.http.headers.get("authorization", "").removeprefix("Bearer ")
        with chromium() as browser:
            print(*save(browser, loop.url, options.folder, key), sep="\n")


if __name__ == "__main__":
    main()
