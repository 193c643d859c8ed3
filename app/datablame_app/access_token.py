"""Who may use a shared server: an access token is exchanged for a signed cookie that tells visitors apart."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Mapping
from functools import partial

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

VARIABLE = "DATABLAME_TOKEN"
"""The environment variable that holds the token. The server is shared whenever it is set."""
COOKIE = "datablame-visitor"

_FORM = """<!doctype html><html lang="en"><meta charset="utf-8"><title>datablame</title>
<style>:root {{ color-scheme: light dark }} body {{ font: 16px/1.5 system-ui; max-width: 24rem; margin: 20vh auto }}
input, button {{ font: inherit; padding: .4rem .8rem; border: 1px solid #8b90a3; border-radius: .5rem }}
button {{ background: #5546c9; border-color: #5546c9; color: white }}</style>
<h1>datablame</h1><p>{} Whoever runs this server has it.</p>
<form><input name="token" type="password" aria-label="Access token" autofocus> <button>Enter</button></form>"""


class TokenMiddleware:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._app if scope["type"] == "lifespan" else self._handler_for(HTTPConnection(scope))
        if scope["type"] == "websocket" and isinstance(handler, Response):
            await send({"type": "websocket.close", "code": 1008})
        else:
            await handler(scope, receive, send)

    def _handler_for(self, request: HTTPConnection) -> ASGIApp:
        cookies = _cookies_in(request)
        ours = [cookie for cookie in cookies if self._is_signed(cookie)]
        offered = request.query_params.get("token")
        if offered is not None and hmac.compare_digest(offered.encode(), self._token):
            visitor = next(iter(ours + cookies), "").partition(".")[0]
            return self._sign_in(request, visitor if len(visitor) == 32 else secrets.token_hex(16))
        if ours:
            _keep_only(ours[0], request)
            return partial(self._serve, owner_of({COOKIE: ours[0]}))
        return HTMLResponse(
            _FORM.format("Enter the access token." if offered is None else "That is not the token."), 401
        )

    async def _serve(self, owner: str, scope: Scope, receive: Receive, send: Send) -> None:
        """Streamlit gives a download to whoever has its link. Here it goes only to the visitor in its name."""
        is_refused = False

        async def send_if_theirs(message: Message) -> None:
            nonlocal is_refused
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if (disposition := headers.get("content-disposition", "")).startswith("attachment"):
                    tag = rf"""^(attachment; filename(?:="|\*=utf-8'')){download_name("", owner)}"""
                    headers["content-disposition"], is_theirs = re.subn(tag, r"\1", disposition)
                    headers["cache-control"] = "no-store"
                    is_refused = not is_theirs
                if is_refused:
                    await Response("File not found", 404)(scope, receive, send)
            if not is_refused:
                await send(message)

        await self._app(scope, receive, send_if_theirs)

    def _sign_in(self, request: HTTPConnection, visitor: str) -> Response:
        """A visitor who comes back with a new token keeps their studies. The token leaves the address bar."""
        response = RedirectResponse(f"?{request.url.remove_query_params('token').query}", 303)
        response.set_cookie(
            COOKIE,
            self._signed(visitor),
            max_age=400 * 86400,
            path=None,  # The browser then keeps it to the prefix in its own address, which a proxy hides from us.
            httponly=True,
            secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
        )
        return response

    def _is_signed(self, cookie: str) -> bool:
        return hmac.compare_digest(cookie.encode(), self._signed(cookie.partition(".")[0]).encode())

    def _signed(self, visitor: str) -> str:
        return f"{visitor}.{hmac.new(self._token, visitor.encode(), 'sha256').hexdigest()}"


def owner_of(cookies: Mapping[str, str]) -> str:
    """A tag that can stand in a link, since the cookie cannot be made from it."""
    return hashlib.sha256(cookies[COOKIE].partition(".")[0].encode()).hexdigest()[:16]


def download_name(file_name: str, owner: str) -> str:
    """What to give Streamlit as the name. The owner's tag is checked, and taken off again, as the file is sent."""
    return f"{owner}-{file_name}" if owner else file_name


def _cookies_in(request: HTTPConnection) -> list[str]:
    """A browser sends several of this name if the host has another server, or had this one under another prefix."""
    return [value for name, value in _pairs(request) if name == COOKIE]


def _keep_only(cookie: str, request: HTTPConnection) -> None:
    """The pages must see no visitor's cookie but the one that was checked."""
    pairs = [*((name, value) for name, value in _pairs(request) if name != COOKIE), (COOKIE, cookie)]
    MutableHeaders(scope=request.scope)["cookie"] = "; ".join(f"{name}={value}" for name, value in pairs)


def _pairs(request: HTTPConnection) -> list[tuple[str, str]]:
    parts = (part.partition("=") for header in request.headers.getlist("cookie") for part in header.split(";"))
    return [(name.strip(), value.strip()) for name, _, value in parts]
