"""What a platform must offer, and how its failures become one line."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

from kappaloop.core.errors import KappaloopError, PlatformError
from kappaloop.files.addresses import without_secrets
from kappaloop.platforms.address import Address
from kappaloop.platforms.scores import Listed, Posting, Score

T = TypeVar("T")
R = TypeVar("R")

# Seconds to wait before each new try, unless the server names its own.
WAITS_IF_LIMITED = (1.0, 2.0, 4.0, 8.0, 16.0)
WAITS_IF_DOWN = (1.0, 2.0)
# A limit by the minute is waited out, and one by the hour or day is not.
_LONGEST_WAIT = 70
_DETAIL_CHARACTERS = 200
_REQUESTS_AT_ONCE = 4


class Refusal(NamedTuple):
    """A failed request. `status` is None if no reply came. `detail` stands in for the text of the error."""

    status: int | None
    retry_after: str | None = None
    detail: str = ""

    @property
    def waits(self) -> Sequence[float]:
        if self.status != 429:
            return WAITS_IF_DOWN if self.status is None or self.status >= 500 else ()
        named = self.retry_after and re.fullmatch(r"\d+(\.\d+)?", self.retry_after.strip())
        return [float(named[0])] * len(WAITS_IF_LIMITED) if named else WAITS_IF_LIMITED


class Platform(ABC):
    """One project on a tracing platform, reached through the platform's own client.

    Every request goes through `ask`. Methods that take several traces or scores get at most `page_size` traces' worth.
    """

    title: ClassVar[str]
    # The environment variables with the server's address, and those with its keys.
    address_variable: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    page_size: ClassVar[int] = 100

    def __init__(self, address: Address) -> None:
        self.address = address

    @abstractmethod
    def listing(self) -> Iterator[Sequence[Listed]]:
        """Yield pages of the traces that began in the address's period, newest first, without their text."""

    @abstractmethod
    def fetch(self, traces: Sequence[Listed]) -> Mapping[str, Sequence[Any]]:
        """Each trace's records by its id, as JSON values in a format that we read, without the scores on it."""

    @abstractmethod
    def scores(self, traces: Sequence[Listed]) -> Sequence[Score]:
        """The scores that stand on these traces, whoever gave them."""

    @abstractmethod
    def put(self, postings: Sequence[Posting]) -> None:
        """Write the verdicts, each in the place of the score that it replaces. Return only once they are accepted."""

    @abstractmethod
    def delete(self, scores: Sequence[Score]) -> None: ...

    @abstractmethod
    def refusal(self, error: Exception) -> Refusal | None:
        """What an error of the client says of the request, or None if it is about something else."""

    def close(self) -> None:  # noqa: B027 - most clients hold nothing that needs it.
        """Let go of the client's connections and threads."""

    def ask(self, request: Callable[[], T]) -> T:
        """Make a request, and try again for a while if the server is busy or down.

        Raises:
            PlatformError: it still fails.
        """

        def waits(error: BaseException | None) -> Sequence[float]:
            refusal = self.refusal(error) if isinstance(error, Exception) else None
            return refusal.waits if refusal else ()

        def wait(state: RetryCallState) -> float:
            left = waits(state.outcome.exception() if state.outcome else None)[state.attempt_number - 1 :]
            return left[0] if left else float("inf")

        retrying = Retrying(
            retry=retry_if_exception(lambda error: bool(waits(error))),
            wait=wait,
            stop=lambda state: state.idle_for + wait(state) > _LONGEST_WAIT,
            reraise=True,
        )
        try:
            return retrying(request)
        except KappaloopError:
            raise
        except Exception as error:
            raise PlatformError(f"{self.address}: {self._explained(error)}") from None

    def ask_each(self, items: Sequence[T], request: Callable[[T], R]) -> list[R]:
        """Make a request for each item, a few at a time, where the platform has no call for a batch."""
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            return list(pool.map(lambda item: self.ask(partial(request, item)), items))
        finally:
            pool.shutdown(cancel_futures=True)

    def no_such_project(self, known: Sequence[str] = ()) -> PlatformError:
        others = f" It has: {', '.join(known[:20])}." if known else ""
        fix = f"Check the name, and {self.address_variable}."
        return PlatformError(f"{self.address}: {self.title} has nothing of that name. {fix}{others}")

    def _explained(self, error: Exception) -> str:
        refusal = self.refusal(error)
        if refusal and refusal.status in (401, 403):
            # A hosted platform refuses a good key at the address of another region.
            variables = f"{', '.join(self.key_variables)} and {self.address_variable}"
            return f"{self.title} refused the key ({refusal.status}). Check {variables}."
        if refusal and refusal.status == 429:
            return f"{self.title}'s rate limit was reached, and did not lift. Run the same command later to go on."
        if refusal and refusal.waits:
            how = f"is failing ({refusal.status})" if refusal.status else "cannot be reached"
            return f"{self.title} {how}. Check {self.address_variable}, then run the same command to go on."
        detail = refusal.detail if refusal and refusal.detail else str(error)
        for secret in filter(None, map(os.environ.get, self.key_variables)):
            detail = detail.replace(secret, "***")
        detail = without_secrets(" ".join(detail.split()))[:_DETAIL_CHARACTERS]
        return (
            f"{self.title} could not answer ({type(error).__name__}: {detail}). "
            f"Check {self.address_variable}, and that the server is as new as its client."
        )


def connect(address: Address) -> Platform:
    """Each platform is the `PLATFORM` of the module that is named for its scheme."""
    try:
        module = import_module(f"kappaloop.platforms.{address.scheme}")
    except ImportError as error:
        raise PlatformError(
            f"{address} needs the extra `{address.scheme}` ({error}). "
            f"In a clone of kappaloop, run: pip install '.[{address.scheme}]'"
        ) from None
    platform: Platform = module.PLATFORM(address)
    return platform
