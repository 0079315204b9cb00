"""A cap on spending that counts the calls in flight."""

import asyncio
import json
import math
from collections.abc import Mapping
from typing import Any

from kappaloop.core.price import Price
from kappaloop.judges.exchange import Failure, Reply


class OverBudgetError(Exception):
    """The next call could pass the cap."""


class Budget:
    """Each call holds the most that it can cost until its real cost is known."""

    def __init__(self, cap: float) -> None:
        self._cap, self._spent, self._held = cap, 0.0, list[float]()
        self._margin, self._reached = 1.0, ""
        self._queue, self._settled = asyncio.Lock(), asyncio.Event()

    async def hold(self, most: float) -> float:
        """Wait until the call fits beside those in flight. Raises OverBudgetError once one cannot fit alone."""
        async with self._queue:
            while not self._reached and math.fsum([self._spent, *self._held, most * self._margin]) > self._cap:
                if self._held:
                    self._settled.clear()
                    await self._settled.wait()
                else:
                    self._reached = (
                        f"the next call could cost ${most * self._margin:.4f}, "
                        f"and ${max(0, self._cap - self._spent):.4f} is left of --max-cost {self._cap:g}"
                    )
            if self._reached:
                raise OverBudgetError(self._reached)
            self._held.append(most * self._margin)
            return self._held[-1]

    def settle(self, held: float, outcome: Reply | Failure | None) -> None:
        """A call whose cost stays unknown may still be billed, so it counts at its most."""
        cost: float | None = None
        if isinstance(outcome, Reply):
            cost = outcome.usage.cost
        elif isinstance(outcome, Failure) and not outcome.may_be_billed:
            cost = 0.0
        if held and cost and cost > held:  # A gateway can add a prompt of its own.
            self._margin *= cost / held
        self._spent += held if cost is None else cost
        self._held.remove(held)
        self._settled.set()


def most_cost(price: Price, messages: list[dict[str, Any]], params: Mapping[str, Any]) -> float:
    """No tokenizer makes more tokens than there are bytes, and no reply passes max_tokens."""
    sent = json.dumps([messages, params], ensure_ascii=False).encode(errors="replace")
    return price.ceiling(len(sent), params["max_tokens"])
