"""Save the README's pictures of the dashboard, from a running gateway: python -m benchmarks.screenshot URL"""

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Browser, sync_playwright

IMAGES = Path(__file__).parents[1] / "docs" / "images"
CHROMIUM_VARIABLE = "OPENCLAW_RL_CHROMIUM"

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
def chromium(host: str = "127.0.0.1") -> Iterator[Browser]:
    """The system's Chromium, which can reach `host` and no other."""
    path = os.environ.get(CHROMIUM_VARIABLE) or next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        raise FileNotFoundError(f"Chromium is not on PATH. Install it, or set {CHROMIUM_VARIABLE}.")
    only_host = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {host}"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*_QUIET, only_host]) as browser,
    ):
        yield browser


def save(browser: Browser, url: str, folder: Path, key: str | None = None) -> list[Path]:
    pictures = {"light": folder / "dashboard.png", "dark": folder / "dashboard-dark.png"}
    with browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=2) as page:
        page.goto(f"{url.rstrip('/').removesuffix('/ui')}/ui")
        page.locator(".chart, #unlock:visible").wait_for()
        if page.locator("#unlock").is_visible():
            if not key:
                raise SystemExit("This gateway has a key. Put it in OPENCLAW_RL_API_KEY.")
            page.get_by_label("Key").fill(key)
            page.keyboard.press("Enter")
            page.locator(".chart").wait_for()
        page.wait_for_timeout(500)  # for the font, and for the chart to learn its width
        for scheme, path in pictures.items():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=path, full_page=True)
    return list(pictures.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:30000")
    parser.add_argument("--folder", type=Path, default=IMAGES)
    options = parser.parse_args()
    if not (host := urlsplit(options.url).hostname):
        parser.error("the URL must begin with http:// or https://")
    with chromium(host) as browser:
        print(*save(browser, options.url, options.folder, os.environ.get("OPENCLAW_RL_API_KEY")), sep="\n")


if __name__ == "__main__":
    main()
