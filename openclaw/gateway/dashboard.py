"""The dashboard's static files. They hold no data, so they need no key."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

_FOLDER = Path(__file__).with_name("ui")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
_FILES = {
    "/ui" if file.name == "index.html" else f"/ui/{file.name}": (file.read_bytes(), _TYPES[file.suffix])
    for file in _FOLDER.iterdir()
    if file.suffix in _TYPES
}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "font", "connect")),
    *(f"{use} 'none'" for use in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # so the browser refuses to make markup of any string
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}

PATHS = (*_FILES, "/ui/")


def dashboard_routes() -> list[Route]:
    return [Route(path, _serve) for path in PATHS]


async def _serve(http: Request) -> Response:
    if http.scope["path"] not in _FILES:
        return RedirectResponse("../ui")  # the page's links are relative to that
    content, media_type = _FILES[http.scope["path"]]
    return Response(content, headers=_HEADERS, media_type=media_type)
