"""When the next request to a model may start."""

import asyncio
import math
import time
from contextlib import suppress
from typing import NamedTuple

from kappaloop.core.verdict import Usage
from kappaloop.judges.exchange import Failure, Reply

# Until a reply gives real counts. Both err high, and the difference is given back.
_TOKENS_PER_CHARACTER = 0.5
_OUTPUT_TOKENS = 256
_LEARNING_RATE = 0.2
# A little more than LiteLLM computes per call. Calls that start together wait for one another, round after round.
_STAGGER_SECONDS = 0.012


class Ticket(NamedTuple):
    characters: int
    tokens: float
    cuts: int
    start: float


class Throttle:
    """Spaces requests evenly under the limits per minute, and adapts their number to the server.

    A rate limit halves the requests in flight, and each full round of replies adds one, as in TCP.
    Retry-After holds back every request, not only the one that was refused.
    """

    def __init__(self, *, rpm: float | None = None, tpm: float | None = None) -> None:
        self._seconds_per_request = 60 / (rpm or math.inf)
        self._seconds_per_token = 60 / (tpm or math.inf)
        self._next_request = self._next_tokens = self._resumes = 0.0
        self._tokens_per_character = _TOKENS_PER_CHARACTER
        self._output_tokens = float(_OUTPUT_TOKENS)
        self._window = math.inf
        self._in_flight = 0
        self._cuts = 0
        self._latency = math.inf
        self._wanting = 0
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()

    async def enter(self, characters: int) -> Ticket:
        """Wait for a turn, first come first served."""
        self._wanting += 1
        try:
            async with self._queue:
                while (delay := self._delay()) > 0:
                    self._changed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(None if delay == math.inf else delay):
                            await self._changed.wait()
                return self._admit(characters)
        finally:
            self._wanting -= 1

    def leave(self, ticket: Ticket, outcome: Reply | Failure | None) -> None:
        if isinstance(outcome, Reply):
            self._window += 1 / self._window
            self._latency = min(self._latency, time.monotonic() - ticket.start)
            self._count(ticket, outcome.usage)
        elif isinstance(outcome, Failure):
            self._resumes = max(self._resumes, time.monotonic() + outcome.retry_after)
            # Requests that were already under way at the last cut say nothing of the new window.
            if outcome.kind == "rate_limit" and ticket.cuts == self._cuts:
                self._window = max(1.0, min(self._window, self._in_flight) / 2)
                self._cuts += 1
        self._in_flight -= 1
        self._changed.set()

    def _admit(self, characters: int) -> Ticket:
        now = time.monotonic()
        tokens = characters * self._tokens_per_character + self._output_tokens
        self._next_request = now + max(self._seconds_per_request, self._stagger())
        self._next_tokens = now + tokens * self._seconds_per_token
        self._in_flight += 1
        return Ticket(characters, tokens, self._cuts, now)

    def _stagger(self) -> float:
        """The gap between starts, once replies show that calls would follow one another at twice that gap anyway.

        So it never slows them. Where the processor is the limit, calls that move together take a sixth less of it.
        """
        natural_gap = self._latency / (self._in_flight + self._wanting)
        return _STAGGER_SECONDS if 2 * _STAGGER_SECONDS < natural_gap < math.inf else 0.0

    def _delay(self) -> float:
        if self._in_flight + 1 > self._window:
            return math.inf
        return max(self._next_request, self._next_tokens, self._resumes) - time.monotonic()

    def _count(self, ticket: Ticket, usage: Usage) -> None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return
        self._next_tokens += (usage.input_tokens + usage.output_tokens - ticket.tokens) * self._seconds_per_token
        self._tokens_per_character += _LEARNING_RATE * (
            usage.input_tokens / ticket.characters - self._tokens_per_character
        )
        self._output_tokens += _LEARNING_RATE * (usage.output_tokens - self._output_tokens)
