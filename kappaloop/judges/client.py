"""The retry policy: requests to one model, within its limits, until one succeeds or none can."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import tenacity

from kappaloop.core.errors import InputError, ModelAccessError
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.core.verdict import Usage
from kappaloop.judges.budget import Budget, most_cost
from kappaloop.judges.deadline import Deadline
from kappaloop.judges.exchange import Failure, Line, Reply, Request
from kappaloop.judges.failures import RequestError, TooLongError
from kappaloop.judges.limits import Limits
from kappaloop.judges.prompt_cache import PromptCache
from kappaloop.judges.throttle import Throttle
from kappaloop.prompts.rendering import Messages

ATTEMPTS = 4
# More, because a limit per minute can outlast four back-offs, and a refusal costs nothing.
RATE_LIMITED_ATTEMPTS = 10
BACK_OFF = tenacity.wait_random_exponential(multiplier=1, max=30)
UNREACHABLE_IN_A_ROW = 20
_TRANSIENT = {"rate_limit", "timeout", "server", "unreachable"}
_GOES_WITH = {"top_logprobs": "logprobs"}


@dataclass
class Ledger:
    """The usage of one prompt's requests so far, failed ones included, and the settings that had to be dropped."""

    usage: Usage = field(default_factory=Usage)
    dropped: set[str] = field(default_factory=set)


class ModelClient:
    """Sends requests to one model, with retries and within its limits. Every method runs on the same event loop."""

    def __init__(self, model: str, line: Line, limits: Limits, budget: Budget | None) -> None:
        self._model = model
        self._line = line
        self._budget = budget
        self._timeout = limits.timeout
        self._given_price = limits.prices.get(model)
        self._price = self._given_price or line.facts.price
        if budget and not self._price:
            raise InputError(
                f"--max-cost needs a price, and none is known for {model}. "
                f"Give it in dollars per million tokens: --price {model}=INPUT,OUTPUT"
            )
        self._throttle = Throttle(rpm=limits.rpm, tpm=limits.tpm)
        self._deadline = Deadline(limits.timeout)
        self._cache = PromptCache() if line.facts.needs_cache_markers else None
        self._refused: set[str] = set()
        self._has_answered = False
        self._unreachable = 0

    async def complete(
        self,
        messages: Messages,
        params: Mapping[str, Any],
        ledger: Ledger,
        *,
        without_logprobs: Mapping[str, Any] | None = None,
        shares_trace: bool = False,
    ) -> Reply:
        """Get one reply. `without_logprobs` replaces some `params` for a model that refuses those.

        Raises:
            RequestError: this request cannot succeed, though others may.
            ModelAccessError: no request can.
            OverBudgetError: the cap on cost leaves no room for it.
        """
        characters = sum(len(message["content"]) for message in messages)
        dropped = params.keys() & self._refused
        while True:
            sent = {name: value for name, value in params.items() if _GOES_WITH.get(name, name) not in dropped}
            sent |= (without_logprobs or {}) if "logprobs" in dropped else {}
            if self._cache:
                async with self._cache.marked(messages, sent.get("response_format"), is_shared=shares_trace) as marked:
                    outcome = await self._persist(Request(marked, sent, self._timeout), characters, ledger)
            else:
                outcome = await self._persist(Request(messages, sent, self._timeout), characters, ledger)
            if isinstance(outcome, Reply):
                # Only now, since a refusal for another reason may merely quote a setting's name.
                self._refused |= dropped
                ledger.dropped |= dropped
                return outcome
            if not (refused := outcome.about & sent.keys()):
                raise self._explain(outcome)
            dropped |= refused

    async def _persist(self, request: Request, characters: int, ledger: Ledger) -> Reply | Failure:
        failures: list[Failure] = []

        def faults() -> int:
            return sum(failure.kind != "rate_limit" for failure in failures)

        async def attempt() -> Reply | Failure:
            outcome = await self._attempt(request, characters, is_last_try=faults() == ATTEMPTS - 1)
            if isinstance(outcome, Failure):
                failures.append(outcome)
            ledger.usage += outcome.usage if isinstance(outcome, Reply) else Usage(model_calls=int(outcome.was_sent))
            return outcome

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda outcome: isinstance(outcome, Failure) and outcome.kind in _TRANSIENT),
            stop=lambda _: faults() == ATTEMPTS or len(failures) - faults() == RATE_LIMITED_ATTEMPTS,
            wait=lambda state: failures[-1].retry_after * random.uniform(1, 1.2) or BACK_OFF(state),
            retry_error_callback=lambda _: failures[-1],
        )
        return await retrying(attempt)

    async def _attempt(self, request: Request, characters: int, *, is_last_try: bool) -> Reply | Failure:
        if not (self._budget and self._price):
            return await self._send(request, characters, is_last_try)
        most = most_cost(self._price, request.messages, request.params)
        hold = await self._budget.hold(self._model, most)
        outcome = None
        try:
            return (outcome := await self._send(request, characters, is_last_try))
        finally:
            self._budget.settle(hold, outcome)

    async def _send(self, request: Request, characters: int, is_last_try: bool) -> Reply | Failure:
        ticket = await self._throttle.enter(characters)
        outcome = None
        try:
            sending = self._line.send(request)
            # A local model works through a queue, so a long wait is no hang.
            is_local = self._model.startswith(LOCAL_PREFIX)
            outcome = await (sending if is_local else self._deadline.within(sending, is_last_try=is_last_try))
        finally:
            self._throttle.leave(ticket, outcome)
        if isinstance(outcome, Failure):
            return outcome
        self._has_answered = True
        self._unreachable = 0
        if self._price and (self._given_price or outcome.usage.cost is None):
            return replace(outcome, usage=replace(outcome.usage, cost=self._price.cost(outcome.usage)))
        return outcome

    def _explain(self, failure: Failure) -> Exception:
        model = self._model
        kind = failure.kind
        said = failure.said
        self._unreachable += kind == "unreachable"
        if kind == "too_long":
            return TooLongError(f"the trace does not fit the model's context window ({said})")
        if kind == "quota":
            return ModelAccessError(f"{model} is out of quota ({said}). Add credit, then run again.")
        if kind == "key" or (kind == "forbidden" and not self._has_answered):
            return ModelAccessError(f"{model} refused the key ({said}). Set a valid one in {self._line.keys}.")
        if kind == "not_found" and not self._has_answered:
            return ModelAccessError(f"Unknown model {model!r} ({said}). Check its name and --api-base.")
        if kind == "unreachable" and (not self._has_answered or self._unreachable >= UNREACHABLE_IN_A_ROW):
            return ModelAccessError(f"Cannot reach {model} at {self._line.server}. Check the address and the server.")
        return RequestError(f"the request failed ({said})")
