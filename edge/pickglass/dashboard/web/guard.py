"""Who may use the pages: no other web site and, where there is a login, nobody without it."""

import base64
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from pickglass.dashboard.web import metrics
from pickglass.dashboard.web.login import SESSION_S, Login

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PAGES = ("/", "/login")  # a link on another site may lead to these


def protect(app: web.Application, names: Collection[str], login: Login | None) -> None:
    """`names` are the host names, in lower case, under which the dashboard may be reached."""

    @web.middleware
    async def same_site(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_known_host(request.host, names):
            raise web.HTTPMisdirectedRequest(text="This dashboard has another name; use its address or --server-name")
        if _is_cross_site(request):
            raise web.HTTPForbidden(text="Another web site may not use this dashboard; open it directly")
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        for name, value in _HEADERS.items():  # A printable sheet brings a policy of its own.
            response.headers.setdefault(name, value)
        response.headers.setdefault("Cache-Control", "no-cache" if request.path.startswith("/page/") else "no-store")

    app.middlewares.append(same_site)
    app.on_response_prepare.append(add_headers)
    if login:
        app.middlewares.append(_signed_in(login))


def _is_known_host(host: str, names: Collection[str]) -> bool:
    """A site that points its own name at this machine (DNS rebinding) still sends that name. An address has none."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name.rstrip(".") in names or ipaddress.ip_address(name) is not None
    except ValueError:
        return False


def _is_cross_site(request: web.Request) -> bool:
    if request.method == "GET" and request.path in _PAGES:
        return False
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        return True
    # Browsers send Sec-Fetch-Site only to loopback and over TLS, but Origin with every POST.
    return request.headers.get("Origin") not in (None, f"http://{request.host}", f"https://{request.host}")


def _signed_in(login: Login) -> Middleware:
    @web.middleware
    async def signed_in(request: web.Request, handler: Handler) -> web.StreamResponse:
        cookie = f"pickglass-{request.url.port}"  # cookies do not tell ports apart
        token = request.cookies.get(cookie, "")
        if request.method == "POST" and request.path == "/login":
            password, address = str((await request.post()).get("password", "")), request.remote or ""
            if login.must_wait(address):
                return _redirect("login#wait")
            if (new := login.sign_in(password, address)) is None:
                return _redirect("login#wrong")
            response = _redirect("./#overview")
            secure = request.secure or request.headers.get("Origin", "").startswith("https:")  # behind a proxy
            response.set_cookie(cookie, new, max_age=SESSION_S, httponly=True, samesite="Lax", secure=secure)
            return response
        if request.path == "/login" or request.match_info.route.name == "page":
            return await handler(request)
        if request.path == metrics.PATH and not login.admits(token):
            _require_password(request, login)
        elif not login.admits(token):
            return _redirect("login") if request.path == "/" else web.Response(status=401, text="Sign in first")
        if request.method == "POST" and request.path == "/logout":
            login.sign_out(token)
            return _redirect("login")
        return await handler(request)

    return signed_in


def _require_password(request: web.Request, login: Login) -> None:
    """A scraper keeps no cookie, so it gives the password each time, by HTTP's Basic scheme, under any user name."""
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    address = request.remote or ""
    if login.must_wait(address):
        raise web.HTTPTooManyRequests(text="Too many wrong passwords; wait a minute")
    try:
        password = base64.b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else None
    except ValueError:
        password = None
    if password is None or not login.is_right(password, address):
        challenge = {"WWW-Authenticate": 'Basic realm="Pickglass", charset="UTF-8"'}
        raise web.HTTPUnauthorized(text="Give the dashboard's password, by HTTP Basic", headers=challenge)


def _redirect(place: str) -> web.Response:
    return web.Response(status=303, headers={"Location": place})
