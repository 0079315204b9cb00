"""Changing a request that a model refused, as little as will do."""

from collections.abc import Mapping, Set
from typing import Any

# In the order in which they are given up. The first two only change how a thing is asked for.
_ADJUSTMENTS = ("max_tokens", "top_logprobs", "temperature", "logprobs", "response_format")
_HARMLESS = frozenset(_ADJUSTMENTS[:2])
_FEWEST_TOP_LOGPROBS = 5


def adjusted(params: Mapping[str, Any], adjustments: Set[str], without_logprobs: Mapping[str, Any]) -> dict[str, Any]:
    sent = {name: value for name, value in params.items() if name not in dropped(adjustments)}
    if "logprobs" in adjustments:
        sent.pop("top_logprobs", None)
        sent |= without_logprobs
    elif "top_logprobs" in adjustments:
        sent["top_logprobs"] = _FEWEST_TOP_LOGPROBS
    if "max_tokens" in adjustments:  # A reasoning model under an alias, which LiteLLM cannot know for one.
        sent["max_completion_tokens"] = sent.pop("max_tokens")
    return sent


def next_adjustments(about: Set[str], sent: Mapping[str, Any], *, as_measured: bool) -> set[str]:
    """What to change after a refusal that names the settings in `about`. Empty if nothing may be changed.

    One goes at a time, since a refusal of one setting often names another that it conflicts with. The effort never
    goes. But a judge of prompt format 1 was measured with all of them dropped, and `as_measured` keeps to that.
    """
    named = set(about & sent.keys())
    if as_measured and (at_once := named - {"max_tokens", "service_tier"}):
        return at_once
    if "logprobs" in named and sent.get("top_logprobs", 0) > _FEWEST_TOP_LOGPROBS:
        named.add("top_logprobs")
    return set([name for name in _ADJUSTMENTS if name in named][:1])


def dropped(adjustments: Set[str]) -> Set[str]:
    """Those of the adjustments that leave a setting out, which the verdict must say."""
    return adjustments - _HARMLESS
