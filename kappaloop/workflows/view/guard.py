"""What keeps other sites' pages out. The server has already refused any foreign Host."""

from flask import Response, request

from kappaloop.display.serving import reply

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


def refuse_other_sites() -> Response | None:
    """A mere link or picture is refused too, since showing labels spends them."""
    origin = request.headers.get("Origin")
    is_own = origin == f"{request.scheme}://{request.host}"
    may_be_typed = origin is None and request.method in ("GET", "HEAD")
    if (is_own or may_be_typed) and request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin"):
        return None
    return reply("This request came from another site. To follow a link, paste it as the address.\n", 403, "text/plain")


def with_policy(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
