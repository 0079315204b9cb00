"""The parameters of a request: a judge's settings, and where nobody chose one, what the model needs."""

from collections.abc import Collection, Mapping
from typing import Any

from kappaloop.core.judge import MODEL_DEFAULTS, Judge
from kappaloop.judges.exchange import ModelFacts
from kappaloop.prompts.rendering import Messages

# Thinking counts against the limit on a reply's length.
_TOKENS_WITH_THINKING = 16_384
_CHARACTERS_PER_TOKEN = 3
_SMALLEST_OLLAMA_WINDOW = 8192


def parameters_of(judge: Judge, facts: ModelFacts, messages: Messages) -> dict[str, Any]:
    settings = judge.settings.model_dump(include={"temperature", "max_tokens", "reasoning_effort"}, exclude_none=True)
    if judge.prompt_format == 1:
        return settings
    params = for_model(settings, facts, defaults=judge.model_defaults)
    if "reasoning_effort" in params and facts.provider == "azure" and not facts.is_listed:
        # LiteLLM would refuse it for a deployment whose name it does not know. The server can tell.
        params["allowed_openai_params"] = ["reasoning_effort"]
    if facts.provider.startswith("ollama"):
        # Ollama cuts a prompt to a small window unless it is given one. Each new size reloads the model.
        needed = sum(len(message["content"]) for message in messages) // _CHARACTERS_PER_TOKEN + params["max_tokens"]
        params["num_ctx"] = max(_SMALLEST_OLLAMA_WINDOW, 1 << needed.bit_length())
    return params


def for_model(
    params: Mapping[str, Any], facts: ModelFacts, *, defaults: Collection[str] = MODEL_DEFAULTS
) -> dict[str, Any]:
    """The parameters, with those in `defaults` set for a model that thinks, if this is one.

    Such models refuse a temperature, or reason worse at a low one.
    """
    fitted = dict(params)
    if facts.reasons or params.get("reasoning_effort", "none") != "none":
        if "temperature" in defaults:
            fitted.pop("temperature", None)
        if "max_tokens" in defaults:
            most = min(_TOKENS_WITH_THINKING, facts.most_output_tokens or _TOKENS_WITH_THINKING)
            fitted["max_tokens"] = max(params["max_tokens"], most)
    return fitted
