"""Who may use the dashboard: whoever shows the token, or the cookie that it buys."""

from __future__ import annotations

import hmac
import os
import secrets
from typing import Any
from urllib.parse import urlsplit

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

TOKEN_VARIABLE = "DISTALIGN_TOKEN"


def matches_secret(given: str, secret: str) -> bool:
    """Equality, in a time that gives nothing away."""
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    """The token, and the secrets that derive from it."""

    def __init__(self) -> None:
        chosen = os.environ.get(TOKEN_VARIABLE, "").strip()
        self.token = chosen or secrets.token_urlsafe(24)
        self.chosen = bool(chosen)
        self.xsrf = self._derived("xsrf")
        # Cookies are shared between ports, so each cluster's has its own name.
        self.cookie = f"distalign-{self._derived('name')[:8]}", self._derived("cookie")

    def key_to(self, resource: str) -> str:
        """A secret that opens one resource, and tells nothing of the token."""
        return self._derived(f"key to {resource}")

    def _derived(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), "sha256").hexdigest()

    def admits(self, request: HTTPServerRequest) -> bool:
        """Whether a request may pass to the page or websocket that it asks for."""
        if "token" in request.query_arguments:
            return False
        if matches_secret(request.headers.get("Authorization", ""), f"Bearer {self.token}"):
            return True
        origin = request.headers.get("Origin")
        # A page on another port of this host would get the cookie sent with its websocket.
        if "Upgrade" in request.headers and origin and urlsplit(origin).netloc != request.host:
            return False
        name, value = self.cookie
        return name in request.cookies and matches_secret(request.cookies[name].value, value)


class KeyedHandler(RequestHandler):
    """A handler that asks for `Guard.key_to` its resource in place of the token."""


class LoginHandler(RequestHandler):
    """Answers requests that are not admitted: trades a token for the cookie, or refuses."""

    def initialize(self, guard: Guard) -> None:
        self._guard = guard

    def prepare(self) -> Any:
        request = self.request
        request.uri = request.path  # keeps the token out of the access log
        if request.method == "GET" and matches_secret(
            self.get_query_argument("token", ""), self._guard.token
        ):
            secure = {"secure": True} if request.protocol == "https" else {}
            options: dict[str, Any] = {"httponly": True, "samesite": "Lax", **secure}
            self.set_cookie(*self._guard.cookie, **options)
            return self.redirect("/" + request.path.lstrip("/\\"))
        self.set_status(403)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        return self.finish(
            "This dashboard needs its token. Open the link that was printed when the cluster "
            "started, or add ?token=... to this address.\n"
        )
