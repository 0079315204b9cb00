"""What a failed request means: try again, shorten the trace, lose one verdict, or stop."""

import re
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from kappaloop.judges.exchange import Failure, FailureKind
from kappaloop.judges.secrets import Scrubber

_TOO_LONG = re.compile(
    r"context.(length|window|size)|(prompt|input|request) (is )?too (long|large)|too many (input )?tokens",
    re.I,
)
_URL = re.compile(r"https?://\S+")
_NO_QUOTA = re.compile(
    r"insufficient_quota|check your plan and billing|credit balance is too low|usage limits|credits are depleted"
    r"|budget has been exceeded",
    re.I,
)
# Gemini words a limit per minute as an exhausted quota, and tells them apart only by these.
_PER_MINUTE = re.compile(r"per.?minute", re.I)
_PER_DAY = re.compile(r"PerDay")
_RETRY_DELAY = re.compile(r'retryDelay\\?": ?\\?"(\d+(?:\.\d+)?)s')
_BY_STATUS: dict[int, FailureKind] = {
    401: "key",
    402: "quota",
    403: "forbidden",
    404: "not_found",
    408: "timeout",
    409: "server",
    413: "too_long",
    429: "rate_limit",
    504: "timeout",
}
# With these, the provider itself says that it did not do the work.
_NOT_DONE = {500, 503, 529}
# The settings that a refusal may be about, and the words that providers refuse them with.
_SETTINGS = {
    "max_tokens": "max_completion_tokens",
    "temperature": "temperature",
    "logprobs": "log.?prob",
    "response_format": "response_format|json_schema|structured output|output_format|output_config|too many states",
    "reasoning_effort": "reasoning.effort",
    "service_tier": "service.?tier",
}
# A certificate that is not trusted, or a package that a provider needs.
_SETUP_ERRORS = (ssl.SSLCertVerificationError, ImportError)
_LONGEST_WAIT_SECONDS = 120.0


class RequestError(Exception):
    """A request failed for good. It costs one verdict."""


class NoSecondTryError(RequestError):
    """A reply came from a file, so the model cannot be asked again."""


class TooLongError(RequestError):
    """The prompt does not fit the model's window."""


def failure_of(error: BaseException, scrub: Scrubber) -> Failure:
    """Turn an exception that LiteLLM raised into a Failure."""
    text = scrub(str(error))
    kind = _kind_of_cause(error) or kind_of_refusal(_status(error), text)
    # LiteLLM gives a body that is not JSON a status of its own choosing.
    kind = "server" if kind == "refused" and _has_cause(error, "JSONDecode") else kind
    if kind == "setup":  # The client's own words, such as "Connection error", name no cause.
        text = scrub(str(next(cause for cause in _causes(error) if isinstance(cause, _SETUP_ERRORS))))
    message = re.sub(r"(litellm\.)?\w+(Error|Exception)(:| -) ", "", text)
    is_refusal = kind in ("refused", "forbidden")
    return Failure(
        kind,
        f"{type(error).__name__}: {' '.join(message.split())[:300].rstrip('.')}",
        retry_after=_retry_after(getattr(error, "litellm_response_headers", None) or {}, text),
        about=frozenset(name for name, words in _SETTINGS.items() if is_refusal and re.search(words, text, re.I)),
        was_sent=type(error).__name__ != "UnsupportedParamsError" and kind != "setup",
        may_be_billed=kind in {"timeout", "server"}
        and not (_status(error) in _NOT_DONE and _has_cause(error, "HTTPStatus")),
    )


def kind_of_refusal(status: int, text: str) -> FailureKind:
    """What a provider's status and message mean."""
    words = _URL.sub("", text)  # A link to the provider's manual can name anything.
    # LiteLLM's own class for this depends on wording that not every server uses.
    if status == 400 and _TOO_LONG.search(words):
        return "too_long"
    if status == 429 and "request too large" in words.lower():  # More tokens than a whole minute allows.
        return "too_long"
    if _NO_QUOTA.search(words) and (_PER_DAY.search(words) or not _PER_MINUTE.search(words)):
        return "quota"
    return _BY_STATUS.get(status, "refused" if 400 <= status < 500 else "server")


def _status(error: BaseException) -> int:
    # An error inside a reply of status 200 has its own code here, which may be a word.
    status = str(getattr(error, "status_code", None))
    return int(status) if status.isdecimal() else 0


def _kind_of_cause(error: BaseException) -> FailureKind | None:
    causes = list(_causes(error))
    if type(error).__name__ == "ContextWindowExceededError":
        return "too_long"
    if any("insufficient_quota" in (getattr(each, "code", ""), getattr(each, "status_code", "")) for each in causes):
        return "quota"
    if any(isinstance(cause, _SETUP_ERRORS) for cause in causes):
        return "setup"
    return (
        "unreachable" if any(isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in causes) else None
    )


def _retry_after(headers: Mapping[str, str], text: str) -> float:
    """The seconds that the server asked us to wait, given as a number or a date; or 0."""
    given = headers.get("retry-after", "")
    seconds = float(in_body[1]) if (in_body := _RETRY_DELAY.search(text)) else 0.0
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        seconds = (
            float(given) if re.fullmatch(r"[\d.]+", given) else parsedate_to_datetime(given).timestamp() - time.time()
        )
    return min(_LONGEST_WAIT_SECONDS, max(0.0, seconds))


def _has_cause(error: BaseException, name: str) -> bool:
    return any(re.search(name, type(cause).__name__) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
