"""One request and its outcome, as plain data, so that another process can carry it out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from kappaloop.core.price import Price
from kappaloop.core.verdict import Tier, Usage
from kappaloop.judges.connections import Connection

FailureKind = Literal[
    "rate_limit",
    "timeout",
    "server",
    "unreachable",
    "too_long",
    "quota",
    "key",
    "forbidden",
    "not_found",
    "refused",
    "setup",
]


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, Any]]
    params: Mapping[str, Any]
    timeout: float


@dataclass(frozen=True)
class Reply:
    """`declined` says why the model gave no answer, if it said. `ignored` names settings that LiteLLM left out."""

    text: str
    usage: Usage
    cut_off: bool = False
    top_logprobs: list[tuple[str, float]] = field(default_factory=list)
    declined: str | None = None
    is_only_reasoning: bool = False
    ignored: frozenset[str] = frozenset()
    tier: Tier | None = None


@dataclass(frozen=True)
class Failure:
    """Why a request failed.

    `said` is the error's text, and holds no secret. `about` names the optional settings that the provider's message
    mentions. `usage` is set if the model did answer, though to no use.
    """

    kind: FailureKind
    said: str
    retry_after: float = 0.0
    about: frozenset[str] = frozenset()
    was_sent: bool = True
    may_be_billed: bool = False
    usage: Usage | None = None


@dataclass(frozen=True)
class ModelFacts:
    """What LiteLLM knows of a model without asking it. A model that `reasons` can think before it answers."""

    provider: str
    price: Price | None
    needs_cache_markers: bool = False
    is_listed: bool = False
    reasons: bool = False
    most_output_tokens: int | None = None
    tier_prices: Mapping[Tier, Price] = field(default_factory=dict)


class Line(Protocol):
    """A connection to one model. `keys` and `server` name its key variables and its server in error messages."""

    facts: ModelFacts
    keys: str
    server: str

    async def send(self, request: Request) -> Reply | Failure: ...


class Engine(Protocol):
    """Where LiteLLM runs. Retries, limits and the store stay with the caller."""

    def connect(self, model: str, connection: Connection) -> Line:
        """Open a line to the model. Raises ModelAccessError for any problem that shows without a request."""
