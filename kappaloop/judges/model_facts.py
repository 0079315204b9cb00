"""What LiteLLM knows of a model. Nothing here needs a key, or makes a request."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from kappaloop.core.errors import ModelAccessError
from kappaloop.core.judge import LOCAL_PREFIX, RECORDED_PREFIX
from kappaloop.core.price import MILLION, Price
from kappaloop.core.verdict import Tier
from kappaloop.judges.exchange import ModelFacts
from kappaloop.judges.gateway import litellm

_LISTED_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_written": "cache_creation_input_token_cost",
}
_TIER_SUFFIXES: dict[Tier, str] = {"flex": "_flex", "batch": "_batches"}
# Elsewhere a prefix is cached unasked, or a marker means something else.
_SERVE_CLAUDE = {"bedrock", "vertex_ai", "openrouter", "azure_ai", "litellm_proxy"}


def facts_of(model: str) -> ModelFacts:
    if model.startswith(LOCAL_PREFIX):
        return ModelFacts("local", Price(input=0, output=0))
    if model.startswith(RECORDED_PREFIX):
        return ModelFacts("recorded", None)
    name, provider = name_and_provider(model)
    entry = _entry(name, provider)
    # A router passes on a model under its maker's name, but at a price of its own.
    known = entry or (_entry(*name.partition("/")[::-2]) if provider == "openrouter" else {})
    tiers = {tier: price for tier, suffix in _TIER_SUFFIXES.items() if (price := _price_of(entry, suffix))}
    return ModelFacts(
        provider,
        _price_of(entry),
        needs_cache_markers=provider == "anthropic" or (provider in _SERVE_CLAUDE and "claude" in name),
        is_listed=bool(entry),
        reasons=bool(known.get("supports_reasoning")),
        most_output_tokens=known.get("max_output_tokens"),
        tier_prices=tiers,
    )


@lru_cache(maxsize=256)
def name_and_provider(model: str) -> tuple[str, str]:
    if model.startswith((LOCAL_PREFIX, RECORDED_PREFIX)):
        provider, _, name = model.partition("/")
        return name, provider
    try:
        name, provider, *_ = litellm.get_llm_provider(model)
    except litellm.exceptions.BadRequestError:
        raise ModelAccessError(
            f"Unknown model {model!r}. Write it as provider/name: openai/<name>, anthropic/<name>, or "
            "local/<Hugging Face id>. For your own server, use openai/<name> with --api-base."
        ) from None
    return name, provider


def listed_price(model: str) -> Price | None:
    """LiteLLM's listed price for a model name from a log, which may lack its provider.

    The name is only looked up in the list, because resolving some names starts a login.
    """
    provider, _, name = model.partition("/")
    return _price_of(litellm.model_cost.get(model) or {}) or (_price_of(_entry(name, provider)) if name else None)


def count_tokens(text: str) -> int:
    """Count tokens with the tokenizer that LiteLLM ships. Naming the model could start a download."""
    return int(litellm.token_counter(text=text))


def translated(model: str, **settings: Any) -> dict[str, Any]:
    """The provider's own parameters that LiteLLM makes of these settings. It raises if it refuses one."""
    name, provider = name_and_provider(model)
    return dict(litellm.utils.get_optional_params(model=name, custom_llm_provider=provider, **settings))


def _entry(name: str, provider: str) -> Mapping[str, Any]:
    # The list itself, because get_model_info asks some providers' servers.
    entry = litellm.model_cost.get(f"{provider}/{name}") or litellm.model_cost.get(name) or {}
    return entry if provider.partition("_")[0] in entry.get("litellm_provider", "") else {}


def _price_of(entry: Mapping[str, Any], suffix: str = "") -> Price | None:
    rates = {
        rate: entry[key + suffix] * MILLION
        for rate, key in _LISTED_RATES.items()
        if entry.get(key + suffix) is not None
    }
    return Price(**rates) if rates.get("input") and "output" in rates else None
