"""A cap on spending that counts the calls in flight."""

import asyncio
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kappaloop.core.price import Price
from kappaloop.judges.exchange import Failure, Reply


class OverBudgetError(Exception):
    """The next call could take the spending past the cap."""


@dataclass(frozen=True, eq=False)
class Hold:
    model: str
    most: float


class Budget:
    """Keeps spending under a cap, counting the calls that are still in flight.

    Each call reserves (holds) the most that it can cost, until its real cost is known. A gateway can add a prompt of
    its own. So a model's first call goes alone, and if a call costs more than it reserved, later reservations grow to
    match.
    """

    def __init__(self, cap: float) -> None:
        self._cap = cap
        self._spent = 0.0
        self._presumed = 0.0
        self._reached = ""
        self._holds = set[Hold]()
        self._margins = dict[str, float]()
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()

    async def hold(self, model: str, most: float) -> Hold:
        """Reserve the `most` that a call can cost, waiting until that fits beside the calls in flight.

        Raises OverBudgetError once a call cannot fit even alone.
        """
        hold = Hold(model, most)
        async with self._queue:
            while self._holds and not self._fits(hold):
                self._settled.clear()
                await self._settled.wait()
            if self._reached or not self._fits(hold):
                self._reached = self._reached or self._explain(hold)
                raise OverBudgetError(self._reached)
            self._holds.add(hold)
            return hold

    def settle(self, hold: Hold, outcome: Reply | Failure | None) -> None:
        """Replace a call's reservation with its real cost.

        A call whose cost stays unknown may still be billed, so it counts at the most that it could have cost.
        """
        cost: float | None = None
        if outcome and outcome.usage:
            cost = outcome.usage.cost
            excess = cost / hold.most if cost and hold.most else 1.0
            self._margins[hold.model] = max(self._margins.get(hold.model, 1.0), excess)
        elif isinstance(outcome, Failure) and not outcome.may_be_billed:
            cost = 0.0
        self._spent += cost or 0.0
        self._presumed += self._held(hold) if cost is None else 0.0
        self._holds.remove(hold)
        self._settled.set()

    def _held(self, hold: Hold) -> float:
        return hold.most * self._margins.get(hold.model, 1.0)

    def _fits(self, hold: Hold) -> bool:
        if hold.model not in self._margins and any(other.model == hold.model for other in self._holds):
            return False
        return math.fsum([self._spent, self._presumed, *map(self._held, (*self._holds, hold))]) <= self._cap

    def _explain(self, hold: Hold) -> str:
        left = max(0, self._cap - self._spent - self._presumed)
        aside = f", with ${self._presumed:.4f} set aside for calls of unknown cost" if self._presumed else ""
        most = self._held(hold)
        return f"the next call could cost ${most:.4f}, and ${left:.4f} is left of --max-cost {self._cap:g}{aside}"


def most_cost(price: Price, messages: list[dict[str, Any]], params: Mapping[str, Any]) -> float:
    """The most that a request can cost.

    No tokenizer makes more tokens than there are bytes, and no reply is longer than max_tokens.
    """
    sent = json.dumps([messages, params], ensure_ascii=False).encode(errors="replace")
    return price.ceiling(len(sent), params.get("max_tokens") or params["max_completion_tokens"])
