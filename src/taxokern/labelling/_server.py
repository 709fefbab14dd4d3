"""The routes of the labelling page, for this machine's browser only."""

import json
import secrets
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taxokern.exceptions import InputError
from taxokern.labelling._photos import LARGE_SIDE, THUMBNAIL_SIDE
from taxokern.labelling._session import GRID_SIZE, Json, Session

_STATIC = Path(__file__).with_name("static")
# The system's own table may call a script plain text, which a browser refuses as a module.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_LOOPBACK = "127.0.0.1"
_LARGEST_GRID = 1000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextmanager
def serve(session: Session, port: int = 0) -> Iterator[str]:
    """Serve the page until the block ends, and yield its address. Port 0 is any free one."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        message = (
            f"Cannot listen on port {port}. It may be in use: leave --port out for a free one."
        )
        raise InputError(message, option="--port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    app = _guarded(_application(session, token), port, token)
    settings: dict[str, Any] = {"log_config": None, "access_log": False, "proxy_headers": False}
    server = uvicorn.Server(
        uvicorn.Config(app, lifespan="off", ws="none", timeout_graceful_shutdown=5, **settings)
    )
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    with listener, warnings.catch_warnings():
        # Each save parses the labels again, and the page already shows how they are read.
        warnings.filterwarnings("ignore", ".* read as (lists of|one label)")
        thread.start()
        try:
            while thread.is_alive() and not server.started:
                time.sleep(0.01)
            yield f"http://{_LOOPBACK}:{port}/{token}/"
        finally:
            server.should_exit = True
            thread.join()


def _application(session: Session, token: str) -> Starlette:
    files = {path.name: path for path in _STATIC.glob("*") if path.suffix in _TYPES}

    def static(request: Request) -> Response:
        if (path := files.get(request.path_params.get("name", "index.html"))) is None:
            raise HTTPException(404)
        return Response(path.read_bytes(), media_type=_TYPES[path.suffix])

    def image(side: int) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            jpeg = session.photos.jpeg(
                session.photos.row_of(request.query_params.get("photo")), side
            )
            return Response(
                jpeg, headers={"Cache-Control": "private, max-age=3600"}, media_type="image/jpeg"
            )

        return endpoint

    def grid(request: Request) -> Response:
        query = request.query_params
        size = query.get("size", str(GRID_SIZE))
        if not (size.isdecimal() and len(size) < 9 and 0 < int(size) <= _LARGEST_GRID):
            raise InputError(f"The size of a grid is a number from 1 to {_LARGEST_GRID}.")
        return _json(
            session.grid(
                query.get("queue", "label"), int(size), query.get("photo"), query.get("label")
            )
        )

    def post(path: str, act: Callable[[Json], Json]) -> Route:
        async def endpoint(request: Request) -> Response:
            return _json(await run_in_threadpool(act, await _body(request)))

        return Route(path, endpoint, methods=["POST"])

    routes = [
        Route("/", static),
        Route("/static/{name}", static),
        Route("/thumbnail", image(THUMBNAIL_SIDE)),
        Route("/photo", image(LARGE_SIDE)),
        Route("/api/state", lambda _: _json(session.state())),
        Route("/api/checklist", lambda _: _json(session.checklist())),
        Route("/api/grid", grid),
        post("/api/answers", session.answer),
        post("/api/undo", lambda _: session.undo()),
        post("/api/fit", lambda _: session.fit()),
    ]
    handlers = dict.fromkeys([HTTPException, InputError, OSError, Exception], _error)
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)


def _guarded(app: ASGIApp, port: int, token: str) -> ASGIApp:
    """Refuse requests without the token, and those that another site makes a browser send."""
    hosts = {f"{name}:{port}".removesuffix(":80") for name in (_LOOPBACK, "localhost")}

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers, given = Headers(scope=scope), scope["path"][1:].partition("/")[0]
        own_origin = f"http://{(host := headers.get('host'))}"
        is_allowed = (
            host in hosts
            and headers.get("origin", own_origin) == own_origin
            and secrets.compare_digest(given.encode(errors="replace"), token.encode())
        )
        refusal = {"error": "Open the address that `taxokern label` printed when it last started."}
        await (app if is_allowed else _json(refusal, 403))(scope, receive, send_with_headers)

    return guarded


async def _body(request: Request) -> Json:
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415)
    try:
        body = await request.json()
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise InputError("The request must be a JSON object.")
    return body


def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": f"{error.detail}."}, error.status_code)
    if isinstance(error, InputError):
        return _json({"error": str(error)}, 400)
    if isinstance(error, OSError):
        return _json({"error": str(error)}, 404 if isinstance(error, FileNotFoundError) else 500)
    return _json({"error": f"taxokern ran into a bug. {type(error).__name__}: {error}"}, 500)


def _json(content: Json, status: int = 200) -> Response:
    # As ASCII, since a file's name need not be valid Unicode.
    return Response(json.dumps(content), status, media_type="application/json")
