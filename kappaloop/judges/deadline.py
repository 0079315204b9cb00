"""How long to wait for a reply."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from kappaloop.judges.exchange import Failure, Reply

LEAST_SECONDS = 30.0
_REPLIES_TO_LEARN_FROM = 10
_TIMES_THE_SLOWEST = 8


class Deadline:
    """Gives a call up at the timeout, or sooner once it is far slower than any reply so far.

    It bounds the whole call. An HTTP timeout starts afresh with each byte, so a trickle would never end.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._slowest = 0.0
        self._replies = 0

    async def within(self, sending: Coroutine[Any, Any, Reply | Failure], *, is_last_try: bool) -> Reply | Failure:
        call = asyncio.ensure_future(sending)
        start = time.monotonic()
        try:
            while not call.done():
                waited = time.monotonic() - start
                limit = self._timeout if is_last_try else self._patience()
                if waited >= limit:
                    return Failure("timeout", f"no reply in {limit:.0f} s", may_be_billed=True)
                await asyncio.wait([call], timeout=min(limit - waited, LEAST_SECONDS))
        finally:
            call.cancel()
        if isinstance(outcome := call.result(), Reply):
            self._slowest = max(self._slowest, time.monotonic() - start)
            self._replies += 1
        return outcome

    def _patience(self) -> float:
        if self._replies < _REPLIES_TO_LEARN_FROM:
            return self._timeout
        return min(self._timeout, max(LEAST_SECONDS, _TIMES_THE_SLOWEST * self._slowest))
