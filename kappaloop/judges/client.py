"""The retry policy: requests to one model, within its limits, until one succeeds or none can."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import tenacity

from kappaloop.core.errors import InputError, ModelAccessError
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.core.price import Price
from kappaloop.core.verdict import Tier, Usage
from kappaloop.judges.adjusting import adjusted, dropped, next_adjustments
from kappaloop.judges.budget import Budget, most_cost
from kappaloop.judges.deadline import Deadline
from kappaloop.judges.exchange import Failure, Line, ModelFacts, Reply, Request
from kappaloop.judges.failures import RequestError, TooLongError
from kappaloop.judges.limits import Limits
from kappaloop.judges.parameters import for_model
from kappaloop.judges.prompt_cache import PromptCache
from kappaloop.judges.throttle import Throttle
from kappaloop.prompts.rendering import Messages

ATTEMPTS = 4
# More, because a limit per minute can outlast four back-offs, and a refusal costs nothing.
RATE_LIMITED_ATTEMPTS = 10
BACK_OFF = tenacity.wait_random_exponential(multiplier=1, max=30)
UNREACHABLE_IN_A_ROW = 20
FIRST_FAILURES = 6
_TRANSIENT = {"rate_limit", "timeout", "server", "unreachable"}


@dataclass
class Ledger:
    """The usage of one prompt's requests so far, failed ones included, and the settings that had to be dropped."""

    usage: Usage = field(default_factory=Usage)
    dropped: set[str] = field(default_factory=set)
    tier: Tier | None = None


class Asking(NamedTuple):
    """A request, and how it may be changed.

    `without_logprobs` replaces some `params` for a model that refuses those. `as_measured` keeps to the rules of prompt
    format 1. `shares_trace` says that other requests start with the same text.
    """

    messages: Messages
    params: Mapping[str, Any]
    without_logprobs: Mapping[str, Any] = {}
    as_measured: bool = False
    shares_trace: bool = False


class Client(Protocol):
    """Where replies come from. `enough_tokens` is the highest limit on a reply's length that one has needed."""

    facts: ModelFacts
    enough_tokens: int

    async def ask(self, asking: Asking, ledger: Ledger) -> Reply: ...


class ModelClient:
    """Sends requests to one model, with retries and within its limits. Every method runs on the same event loop."""

    def __init__(self, model: str, line: Line, limits: Limits, budget: Budget | None) -> None:
        self._model = model
        self._line = line
        self._budget = budget
        self._timeout = limits.timeout
        self._given_price = limits.prices.get(model)
        self._price = self._given_price or line.facts.price
        self._tier = {"service_tier": "flex"} if limits.flex else {}
        self.facts = line.facts
        self.enough_tokens = 0
        if budget and not self._price:
            raise InputError(
                f"--max-cost needs a price, and none is known for {model}. "
                f"Give it in dollars per million tokens: --price {model}=INPUT,OUTPUT"
            )
        self._throttle = Throttle(rpm=limits.rpm, tpm=limits.tpm)
        self._deadline = Deadline(limits.timeout)
        self._cache = PromptCache() if line.facts.needs_cache_markers else None
        self._adjustments = defaultdict[Hashable, set[str]](set)
        self._first_failures = Counter[str]()
        self._has_answered = False
        self._unreachable = 0

    async def complete(self, messages: Messages, params: Mapping[str, Any], ledger: Ledger) -> Reply:
        """Get one reply that is no verdict. It raises what `ask` does."""
        return await self.ask(Asking(messages, for_model(params, self.facts)), ledger)

    async def ask(self, asking: Asking, ledger: Ledger) -> Reply:
        """Get one reply, changing what the model refuses.

        Raises:
            RequestError: this request cannot succeed, though others may.
            ModelAccessError: no request can.
            OverBudgetError: the cap on cost leaves no room for it.
        """
        messages, params = asking.messages, {**asking.params, **self._tier}
        characters = sum(len(message["content"]) for message in messages)
        # What a model refuses can depend on the effort.
        known = self._adjustments[asking.as_measured, params.get("reasoning_effort")]
        adjustments = known & params.keys()
        while True:
            sent = adjusted(params, adjustments, asking.without_logprobs)
            if self._cache:
                schema = sent.get("response_format")
                async with self._cache.marked(messages, schema, is_shared=asking.shares_trace) as marked:
                    outcome = await self._persist(Request(marked, sent, self._timeout), characters, ledger)
            else:
                outcome = await self._persist(Request(messages, sent, self._timeout), characters, ledger)
            if isinstance(outcome, Reply):
                # Only now, since a refusal for another reason may merely quote a setting's name.
                known |= adjustments
                ledger.dropped |= dropped(adjustments) | outcome.ignored
                ledger.tier = outcome.tier
                return outcome
            if not (more := next_adjustments(outcome.about, sent, as_measured=asking.as_measured)):
                raise self._explain(outcome, sent)
            adjustments |= more

    async def _persist(self, request: Request, characters: int, ledger: Ledger) -> Reply | Failure:
        failures: list[Failure] = []

        def faults() -> int:
            return sum(failure.kind != "rate_limit" for failure in failures)

        async def attempt() -> Reply | Failure:
            outcome = await self._attempt(request, characters, is_last_try=faults() == ATTEMPTS - 1)
            if isinstance(outcome, Failure):
                failures.append(outcome)
            ledger.usage += outcome.usage or Usage(model_calls=int(isinstance(outcome, Reply) or outcome.was_sent))
            return outcome

        # Most first tries succeed, and need nothing set up for retries.
        first = [await attempt()]
        if not _is_transient(first[0]):
            return first[0]

        async def first_or_next() -> Reply | Failure:
            return first.pop() if first else await attempt()

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(_is_transient),
            stop=lambda _: faults() == ATTEMPTS or len(failures) - faults() == RATE_LIMITED_ATTEMPTS,
            wait=lambda state: failures[-1].retry_after * random.uniform(1, 1.2) or BACK_OFF(state),
            retry_error_callback=lambda _: failures[-1],
        )
        return await retrying(first_or_next)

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
            outcome = await (
                # On the cheaper tier, one call may wait far longer than the last.
                sending if is_local else self._deadline.within(sending, is_last_try=is_last_try or bool(self._tier))
            )
        finally:
            self._throttle.leave(ticket, outcome)
        if outcome.usage is None:
            return outcome
        self._has_answered = True
        self._unreachable = 0
        tier = outcome.tier if isinstance(outcome, Reply) else None
        return replace(outcome, usage=priced(outcome.usage, self.facts, self._given_price, tier))

    def _explain(self, failure: Failure, sent: Mapping[str, Any]) -> Exception:
        kind = failure.kind
        self._unreachable += kind == "unreachable"
        if kind == "too_long":
            return TooLongError(f"the trace does not fit the model's context window ({failure.said})")
        if problem := self._why_none_can_succeed(failure, sent):
            return ModelAccessError(problem)
        return RequestError(f"the request failed ({failure.said})")

    def _why_none_can_succeed(self, failure: Failure, sent: Mapping[str, Any]) -> str | None:
        model, kind, said = self._model, failure.kind, failure.said
        if kind == "quota":
            return f"{model} is out of quota ({said}). Add credit, then run again."
        if kind == "setup":
            fix = (
                "name its authority's file in SSL_CERT_FILE" if "certificate" in said.lower() else "install the package"
            )
            return f"{model} cannot be called from here ({said}). To go on, {fix}."
        if kind == "key" or (kind == "forbidden" and not self._has_answered):
            return f"{model} refused the key ({said}). Set a valid one in {self._line.keys}."
        if kind == "unreachable" and (not self._has_answered or self._unreachable >= UNREACHABLE_IN_A_ROW):
            return f"Cannot reach {model} at {self._line.server}. Check the address and the server."
        if "reasoning_effort" in failure.about & sent.keys():
            effort = sent["reasoning_effort"]
            return f"{model} refuses reasoning_effort {effort!r} ({said}). Correct that setting, or remove it."
        if "service_tier" in failure.about & sent.keys():
            return f"{model} has no cheaper tier to ask for ({said}). Leave out --flex."
        if self._has_answered:
            return None
        if kind == "not_found":
            return f"Unknown model {model!r} ({said}). Check its name and --api-base."
        # Providers have too many ways to say that an account is unusable for a list of them to be whole.
        self._first_failures[kind] += 1
        if self._first_failures[kind] >= FIRST_FAILURES:
            return (
                f"{model} has never answered, and its first {FIRST_FAILURES} verdicts failed alike ({said}). "
                "Check the model's name, the account and the server."
            )
        return None


def priced(usage: Usage, facts: ModelFacts, given: Price | None, tier: Tier | None) -> Usage:
    """The usage at the user's price, or else at the tier's, or else at the cost that LiteLLM worked out."""
    price = given or (facts.tier_prices.get(tier) if tier else None) or (facts.price if usage.cost is None else None)
    return replace(usage, cost=price.cost(usage)) if price else usage


def _is_transient(outcome: Reply | Failure) -> bool:
    return isinstance(outcome, Failure) and outcome.kind in _TRANSIENT
