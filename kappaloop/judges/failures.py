"""What a failed request means: try again, shorten the trace, lose one verdict, or stop."""

import os
import re
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from kappaloop.judges.exchange import Failure, FailureKind

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=key=)[^&\s'\"]+", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context.(length|window|size)|(prompt|input|request) (is )?too (long|large)|too many (input )?tokens",
    re.I,
)
_NO_QUOTA = re.compile(r"insufficient_quota|check your plan and billing|credit balance is too low", re.I)
# Gemini words a limit per minute as an exhausted quota, and tells them apart only by this.
_PER_MINUTE = re.compile(r"per.?minute", re.I)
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
# Settings that a judge can work without, and the words that providers refuse them with.
_OPTIONAL = {
    "temperature": "temperature",
    "response_format": "response_format|json_schema|structured output|output_format|output_config",
    "reasoning_effort": "reasoning_effort",
    "logprobs": "log.?prob",
}
_LONGEST_WAIT_SECONDS = 120.0


class RequestError(Exception):
    """A request failed for good. It costs one verdict."""


class TooLongError(RequestError):
    """The prompt does not fit the model's window."""


class Scrubber:
    """Removes secrets from text that a provider wrote. Some echo the key in their errors."""

    def __init__(self) -> None:
        self._secrets = {value: name for name, value in os.environ.items() if _is_secret(name, value)}

    def __call__(self, text: str) -> str:
        return _URL_SECRETS.sub("[hidden]", self.known_only(text))

    def known_only(self, text: str) -> str:
        """Remove only the secrets that are in the environment.

        This is for a model's reply, in which hiding everything that looks like a key could break the JSON.
        """
        for value, name in self._secrets.items():
            text = text.replace(value, f"[{name}]")
        return text


def failure_of(error: BaseException) -> Failure:
    """Turn an exception that LiteLLM raised into a Failure."""
    kind = _kind(error)
    text = Scrubber()(str(error))
    message = re.sub(r"(litellm\.)?\w+(Error|Exception)(:| -) ", "", text)
    about = [name for name, words in _OPTIONAL.items() if kind == "refused" and re.search(words, text, re.I)]
    return Failure(
        kind,
        f"{type(error).__name__}: {' '.join(message.split())[:300].rstrip('.')}",
        retry_after=_retry_after(getattr(error, "litellm_response_headers", None) or {}),
        about=frozenset(about),
        was_sent=type(error).__name__ != "UnsupportedParamsError",
        may_be_billed=kind in {"timeout", "server"}
        and not (_status(error) in _NOT_DONE and _has_cause(error, "HTTPStatus")),
    )


def _is_secret(name: str, value: str) -> bool:
    return len(value) >= 8 and bool(_SECRET_NAME.search(name))


def _status(error: BaseException) -> int:
    return int(getattr(error, "status_code", None) or 0)


def _kind(error: BaseException) -> FailureKind:
    status = _status(error)
    text = str(error)
    causes = list(_causes(error))
    # LiteLLM's own class for this depends on wording that not every server uses.
    if type(error).__name__ == "ContextWindowExceededError" or (status == 400 and _TOO_LONG.search(text)):
        return "too_long"
    if status == 429 and "request too large" in text.lower():  # More tokens than a whole minute allows.
        return "too_long"
    if any(getattr(cause, "code", None) == "insufficient_quota" for cause in causes):
        return "quota"
    if _NO_QUOTA.search(text) and not _PER_MINUTE.search(text):
        return "quota"
    if any(isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in causes):
        return "unreachable"
    # LiteLLM gives a body that is not JSON a status of its own choosing.
    is_refusal = 400 <= status < 500 and not _has_cause(error, "JSONDecode")
    return _BY_STATUS.get(status, "refused" if is_refusal else "server")


def _retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asked us to wait, given as a number or a date; or 0."""
    given = headers.get("retry-after", "")
    seconds = 0.0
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
