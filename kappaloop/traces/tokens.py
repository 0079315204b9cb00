"""Token counts under every provider's names, brought to one meaning."""

from typing import Any

from kappaloop.core.span import Tokens
from kappaloop.traces.values import Json, dotted, mapping

_INPUT = ("prompt_tokens", "input_tokens", "promptTokens", "inputTokens", "prompt_token_count", "promptTokenCount")
_OUTPUT = (
    *("completion_tokens", "output_tokens", "completionTokens", "outputTokens"),
    *("candidates_token_count", "candidatesTokenCount"),
)
_TOTAL = ("total_tokens", "totalTokens", "total_token_count", "totalTokenCount", "total")
_REASONING = (
    *("reasoning_tokens", "completion_tokens_details.reasoning_tokens", "completion_details.reasoning"),
    *("reasoning.output_tokens", "reasoningTokens", "thoughts_token_count", "thoughtsTokenCount"),
)
# Gemini counts what its own tools fed back to the model apart from the prompt.
_TOOL_INPUT = ("toolUsePromptTokenCount", "tool_use_prompt_token_count")
# Anthropic, Bedrock and Inspect leave the cache out of the input count, and they use these names.
_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens", "input_tokens_cache_read")
_WRITTEN_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens", "input_tokens_cache_write")
_NAMES_APART = frozenset({*_READ_APART, *_WRITTEN_APART})
_READ = (
    *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "input_token_details.cache_read"),
    *("prompt_token_details.cache_read", "prompt_details.cache_read", "cache_read.input_tokens", "cached_tokens"),
    *("cachedInputTokens", "cached_content_token_count", "cachedContentTokenCount", "details.cache_read_tokens"),
    *_READ_APART,
)
_WRITTEN = (
    *("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens"),
    *("input_token_details.cache_creation", "prompt_details.cache_write", "cache_creation.input_tokens"),
    *("cache_write.input_tokens", "cache_write_input_tokens", "details.cache_write_tokens", *_WRITTEN_APART),
)


def read_tokens(usage: Any, *, includes_cache: bool = False) -> Tokens | None:
    """Read a provider's counts of tokens. None if there is no count, or only the zeros that stand in for one.

    A stored total settles whether the cache and reasoning are already included. Without one, the names do, unless the
    format says that its input count `includes_cache`.
    """
    if not (usage := dotted(mapping(usage), 1)):
        return None
    given = count(usage, *_INPUT, "prompt", "input")
    output = count(usage, *_OUTPUT, "completion", "output")
    read = count(usage, *_READ)
    written = count(usage, *_WRITTEN)
    total = count(usage, *_TOTAL)
    cache = (read or 0) + (written or 0)
    if not (given or output or cache):
        return None
    if given is not None and not usage.keys().isdisjoint(_TOOL_INPUT) and total != given + (output or 0):
        given += count(usage, *_TOOL_INPUT) or 0
    unexplained = None if total is None else total - (given or 0) - (output or 0)
    if unexplained is not None:
        is_apart = unexplained >= cache
    else:
        is_apart = not (includes_cache or "prompt_tokens" in usage or _NAMES_APART.isdisjoint(usage))
    if given is not None and (is_apart or cache > given):
        given = given + cache
        unexplained = unexplained and unexplained - cache
    if output is not None and unexplained and unexplained == count(usage, *_REASONING):
        output += unexplained
    # A total may leave out the cache, and zero stands in for none.
    gap = total - (given or 0) - (output or 0) if total else 0
    unexplained = None if gap in (0, -cache) else gap
    return Tokens(input=given, output=output, cached=read, cache_written=written, unexplained=unexplained)


def count(usage: Json, *names: str) -> int | None:
    """The count under the first of these names that has one. It may be written as text, or as 12.0."""
    for name in names:
        if (digits := str(usage.get(name)).removesuffix(".0")).isdecimal():
            return int(digits)
    return None
