"""Who may use a shared server: an access token is exchanged for a signed cookie that tells visitors apart."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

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
        if scope["type"] == "websocket" and handler is not self._app:
            await send({"type": "websocket.close", "code": 1008})
        else:
            await handler(scope, receive, send)

    def _handler_for(self, request: HTTPConnection) -> ASGIApp:
        cookie = request.cookies.get(COOKIE, "")
        offered = request.query_params.get("token")
        visitor = cookie.partition(".")[0]
        if offered is not None and hmac.compare_digest(offered.encode(), self._token):
            return self._sign_in(request, visitor if len(visitor) == 32 else secrets.token_hex(16))
        if hmac.compare_digest(cookie.encode(), self._signed(visitor).encode()):
            return self._app
        return HTMLResponse(
            _FORM.format("Enter the access token." if offered is None else "That is not the token."), 401
        )

    def _sign_in(self, request: HTTPConnection, visitor: str) -> Response:
        """A visitor who comes back with a new token keeps their studies. The token leaves the address bar."""
        response = RedirectResponse(f"?{request.url.remove_query_params('token').query}", 303)
        response.set_cookie(
            COOKIE, self._signed(visitor), max_age=400 * 86400, httponly=True, secure=request.url.scheme == "https"
        )
        return response

    def _signed(self, visitor: str) -> str:
        return f"{visitor}.{hmac.new(self._token, visitor.encode(), 'sha256').hexdigest()}"


def owner_of(cookies: Mapping[str, str]) -> str:
    """A tag that can stand in a link, since the cookie cannot be made from it."""
    return hashlib.sha256(cookies[COOKIE].partition(".")[0].encode()).hexdigest()[:16]
