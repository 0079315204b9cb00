"""The bounds on a run of requests."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kappaloop.core.price import Price

DEFAULT_CONCURRENCY = 8
DEFAULT_TIMEOUT = 300.0
FLEX_TIMEOUT = 900.0


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Limits on the rate, the time and the cost of requests.

    `rpm` and `tpm` hold for each model, and `max_cost` for all together. `prices` take the place of those in LiteLLM's
    list. `flex` asks for the provider's cheaper and slower tier.
    """

    rpm: float | None = None
    tpm: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    max_cost: float | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    flex: bool = False
