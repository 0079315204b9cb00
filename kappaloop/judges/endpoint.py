"""One request to one model through LiteLLM. It retries nothing."""

import re
from typing import Any

from kappaloop.core.errors import ModelAccessError
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.core.price import MILLION, Price
from kappaloop.core.verdict import Usage
from kappaloop.judges.connections import Connection
from kappaloop.judges.exchange import Failure, ModelFacts, Reply, Request
from kappaloop.judges.failures import Scrubber, failure_of
from kappaloop.judges.gateway import litellm

_LISTED_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_written": "cache_creation_input_token_cost",
}
# Elsewhere a prefix is cached unasked, or a marker means something else.
_SERVE_CLAUDE = {"bedrock", "vertex_ai", "openrouter", "azure_ai", "litellm_proxy"}


def facts_of(model: str) -> ModelFacts:
    """Look up a model's provider, price and way of caching. It needs no key, and makes no request."""
    if model.startswith(LOCAL_PREFIX):
        return ModelFacts("local", Price(input=0, output=0), needs_cache_markers=False)
    try:
        name, provider, *_ = litellm.get_llm_provider(model)
    except litellm.exceptions.BadRequestError:
        raise ModelAccessError(
            f"Unknown model {model!r}. Write it as provider/name: openai/<name>, anthropic/<name>, or "
            "local/<Hugging Face id>. For your own server, use openai/<name> with --api-base."
        ) from None
    marks = provider == "anthropic" or (provider in _SERVE_CLAUDE and "claude" in name)
    return ModelFacts(provider, _listed_price(name, provider), needs_cache_markers=marks)


def listed_price(model: str) -> Price | None:
    """LiteLLM's listed price for a model name from a log, which may lack its provider.

    The name is only looked up in the list, because resolving some names starts a login.
    """
    provider, _, name = model.partition("/")
    return _price_of(litellm.model_cost.get(model) or {}) or (_listed_price(name, provider) if name else None)


def count_tokens(text: str) -> int:
    """Count tokens with the tokenizer that LiteLLM ships. Naming the model could start a download."""
    return int(litellm.token_counter(text=text))


class Endpoint:
    """A connection to one model through LiteLLM. Building it checks all that can be checked without a request."""

    def __init__(self, model: str, connection: Connection) -> None:
        api_base = connection.api_base
        self._model = model
        self._scrub = Scrubber()
        self._connection: dict[str, Any] = {}
        self.facts = facts_of(model)
        self.keys = f"{self.facts.provider.upper()}_API_KEY"
        self.server = self._scrub(api_base or "its provider")
        if model.startswith(LOCAL_PREFIX):
            from kappaloop.judges import local

            local.prepare(model)
        else:
            self._connect(api_base)

    async def send(self, request: Request) -> Reply | Failure:
        try:
            response = await litellm.acompletion(
                model=self._model,
                messages=request.messages,
                max_retries=0,
                num_retries=0,
                timeout=request.timeout,
                cache={"no-cache": True},  # A cache set up by the host program would hide repeat noise.
                **self._connection,
                **request.params,
            )
        except Exception as error:  # LiteLLM passes on whatever a provider's code raises.
            return failure_of(error)
        if not response.choices:
            return Reply("", self._usage(response))
        choice = response.choices[0]
        tokens = getattr(getattr(choice, "logprobs", None), "content", None)
        return Reply(
            self._scrub.known_only(choice.message.content or ""),
            self._usage(response),
            cut_off=choice.finish_reason == "length",
            top_logprobs=[(top.token, top.logprob) for top in tokens[0].top_logprobs or []] if tokens else [],
        )

    def _connect(self, api_base: str | None) -> None:
        if api_base and not re.match(r"https?://[^/\s]", api_base):
            raise ModelAccessError("The API base must be a URL, such as http://localhost:8000/v1.")
        absent = litellm.utils.validate_environment(self._model)["missing_keys"]
        # Azure, like the clouds whose variables are not API keys, also has ways in that need no variable.
        missing = [name for name in absent if name.endswith("_API_KEY") and self.facts.provider != "azure"]
        self.keys = " or ".join(missing) or self.keys
        if missing and not api_base:
            raise ModelAccessError(f"{self._model} needs a key. Set the environment variable {self.keys}.")
        if api_base:
            # Self-hosted servers often want no key, but the OpenAI client insists on one.
            self._connection = {"api_base": api_base, **({"api_key": "none"} if missing else {})}

    def _usage(self, response: Any) -> Usage:
        usage = getattr(response, "usage", None)
        if not usage or not usage.prompt_tokens:  # LiteLLM fills in zeros where a server gives no counts.
            return Usage(model_calls=1, input_tokens=None, output_tokens=None, cost=None)
        return Usage(
            model_calls=1,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cached_tokens=getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0,
            cache_written_tokens=getattr(usage, "cache_creation_input_tokens", None) or 0,
            # LiteLLM prices some unknown models at zero, which would make them look cheapest.
            cost=0.0 if self.facts.provider == "local" else response._hidden_params.get("response_cost") or None,
        )


def _listed_price(name: str, provider: str) -> Price | None:
    # The list itself, because get_model_info asks some providers' servers.
    entry = litellm.model_cost.get(f"{provider}/{name}") or litellm.model_cost.get(name) or {}
    return _price_of(entry) if provider.partition("_")[0] in entry.get("litellm_provider", "") else None


def _price_of(entry: dict[str, Any]) -> Price | None:
    if not entry.get(_LISTED_RATES["input"]):
        return None
    rates = {rate: entry[key] * MILLION for rate, key in _LISTED_RATES.items() if entry.get(key) is not None}
    return Price(**rates) if "output" in rates else None
