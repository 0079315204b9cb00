"""A provider's chat completion as a reply, whether it came over the network or in a file."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kappaloop.core.verdict import Usage
from kappaloop.judges.exchange import Failure, Reply, Request
from kappaloop.judges.model_facts import count_tokens

# No window is smaller. A smaller count is a server's stand-in, or leaves out what it had cached.
_SMALLEST_WINDOW = 1024
# Tokenizers differ by about a third, and few texts have more characters to a token than this.
_LEAST_SHARE_READ = 0.6
_MOST_CHARACTERS_PER_TOKEN = 5


def outcome_of(response: Any, request: Request, hide: Callable[[str], str]) -> Reply | Failure:
    """Read LiteLLM's ModelResponse. `hide` removes secrets from the model's words."""
    usage = _usage(response)
    is_flex = getattr(response, "service_tier", None) == "flex"
    if "service_tier" in request.params and not is_flex:
        usage = replace(usage, cost=None)  # LiteLLM would price the tier that was asked for, served or not.
    if cut := _why_cut(request, usage):
        return Failure("too_long", cut, may_be_billed=True, usage=usage)
    if not response.choices:
        return Reply("", usage)
    choice = response.choices[0]
    message = choice.message
    tokens = getattr(getattr(choice, "logprobs", None), "content", None)
    return Reply(
        hide(message.content or ""),
        usage,
        cut_off=choice.finish_reason == "length",
        top_logprobs=[(top.token, top.logprob) for top in tokens[0].top_logprobs or []] if tokens else [],
        declined=_why_declined(choice, hide),
        is_only_reasoning=not message.content and bool(getattr(message, "reasoning_content", None)),
        tier="flex" if is_flex else None,
    )


def _why_declined(choice: Any, hide: Callable[[str], str]) -> str | None:
    message = choice.message
    if refusal := getattr(message, "refusal", None) or (message.provider_specific_fields or {}).get("refusal"):
        return f"the model refused to judge this run ({hide(str(refusal))[:200]})"
    if choice.finish_reason == "content_filter":
        return "the provider's content filter blocked the request or the reply"
    return None


def _why_cut(request: Request, usage: Usage) -> str | None:
    """Some servers cut a prompt to their window and answer as if it were whole. Only their count of tokens shows it."""
    read = usage.input_tokens or 0
    if read < _SMALLEST_WINDOW:
        return None
    contents = [message["content"] for message in request.messages]
    text = "".join(each if isinstance(each, str) else "".join(part["text"] for part in each) for each in contents)
    if len(text) > read * _MOST_CHARACTERS_PER_TOKEN and read < _LEAST_SHARE_READ * (sent := count_tokens(text)):
        return f"the server read only {read:,} of about {sent:,} tokens"
    return None


def _usage(response: Any) -> Usage:
    usage = getattr(response, "usage", None)
    if not usage or not usage.prompt_tokens:  # LiteLLM fills in zeros where a server gives no counts.
        return Usage(model_calls=1, input_tokens=None, output_tokens=None, cost=None)
    details = usage.prompt_tokens_details
    written = getattr(usage, "cache_creation_input_tokens", None) or getattr(details, "cache_write_tokens", None)
    return Usage(
        model_calls=1,
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cached_tokens=getattr(details, "cached_tokens", None) or 0,
        cache_written_tokens=written or 0,
        # LiteLLM prices some unknown models at zero, which would make them look cheapest.
        cost=response._hidden_params.get("response_cost") or None,
    )
