"""One request to one model through LiteLLM. It retries nothing.

A model's key comes from its provider's usual variable, such as `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`, or from the
variable that `api_key_env` names under `connections`. No `.env` file is read.
"""

import os
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from kappaloop.core.errors import ModelAccessError
from kappaloop.core.judge import LOCAL_PREFIX, RECORDED_PREFIX
from kappaloop.judges.completions import outcome_of
from kappaloop.judges.connections import Connection
from kappaloop.judges.exchange import Failure, Reply, Request
from kappaloop.judges.failures import failure_of
from kappaloop.judges.gateway import litellm, no_unread_logs
from kappaloop.judges.model_facts import facts_of, translated
from kappaloop.judges.secrets import Scrubber

_CLOUD_CREDENTIALS = {
    "bedrock": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_BEARER_TOKEN_BEDROCK",
    "vertex_ai": "GOOGLE_APPLICATION_CREDENTIALS",
}


class Endpoint:
    """A connection to one model through LiteLLM. Building it checks all that can be checked without a request."""

    def __init__(self, model: str, connection: Connection) -> None:
        if model.startswith(RECORDED_PREFIX):
            raise ModelAccessError(
                f"{model} has only recorded replies. Use --requests and --replies, or another model."
            )
        self._model = model
        self._arguments: dict[str, Any] = {}
        self.facts = facts_of(model)
        provider = self.facts.provider
        self.keys = connection.api_key_env or _CLOUD_CREDENTIALS.get(provider, f"{provider.upper()}_API_KEY")
        if model.startswith(LOCAL_PREFIX):
            from kappaloop.judges import local

            local.prepare(model)
        else:
            self._connect(connection)
        self._scrub = Scrubber(connection.secrets)
        self.server = self._scrub(connection.api_base or "its provider")

    async def send(self, request: Request) -> Reply | Failure:
        params = dict(request.params)
        effect = _effect(self._model, params.get("temperature"), params.get("reasoning_effort"))
        if "reasoning_effort" in effect.ignored:
            said = "LiteLLM would leave reasoning_effort out for this model"
            return Failure("refused", said, about=frozenset({"reasoning_effort"}), was_sent=False)
        # Claude's limit includes its thinking, and must be above the budget for that.
        if params.get("max_tokens", effect.thinking_budget + 1) <= effect.thinking_budget:
            params["max_tokens"] += effect.thinking_budget
        try:
            with no_unread_logs():
                response = await litellm.acompletion(
                    model=self._model,
                    messages=request.messages,
                    max_retries=0,
                    num_retries=0,
                    timeout=request.timeout,
                    cache={"no-cache": True},  # A cache set up by the host program would hide repeat noise.
                    **self._arguments,
                    **params,
                )
        except Exception as error:  # LiteLLM passes on whatever a provider's code raises.
            return failure_of(error, self._scrub)
        outcome = outcome_of(response, request, self._scrub.in_reply)
        if isinstance(outcome, Reply) and self.facts.provider == "local":
            return replace(outcome, usage=replace(outcome.usage, cost=0.0))
        return replace(outcome, ignored=effect.ignored) if effect.ignored and isinstance(outcome, Reply) else outcome

    def _connect(self, connection: Connection) -> None:
        connection.check(self._model)
        given = {
            "api_base": connection.api_base,
            "api_key": self._key(connection),
            "api_version": connection.api_version,
            "extra_headers": connection.filled_headers(),
        }
        self._arguments = {name: value for name, value in given.items() if value}
        for name in (*re.findall(r"\b[A-Z][A-Z0-9_]+", self.keys), *connection.variables):
            value = os.environ.get(name, "")
            if value != value.strip() or not (value.isascii() and value.isprintable()):
                raise ModelAccessError(
                    f"{name} holds a line break, a space at one end, or another character that no header can carry. "
                    "Set it again without."
                )

    def _key(self, connection: Connection) -> str | None:
        """The key to pass, or None to leave LiteLLM to the provider's usual variable."""
        if connection.api_key_env:
            return os.environ[connection.api_key_env]
        absent = litellm.utils.validate_environment(self._model)["missing_keys"]
        # Azure, like the clouds whose variables are not API keys, also has ways in that need no variable.
        missing = [name for name in absent if name.endswith("_API_KEY") and self.facts.provider != "azure"]
        self.keys = " or ".join(missing) or self.keys
        if missing and not connection.api_base:
            raise ModelAccessError(f"{self._model} needs a key. Set the environment variable {self.keys}.")
        # Self-hosted servers often want no key, but the OpenAI client insists on one, and would fall back on OpenAI's.
        provider = self.facts.provider
        has_own_key = os.environ.get(f"{provider.upper()}_API_KEY") and not (
            connection.is_own_server and provider == "openai"
        )
        if connection.is_own_server and provider == "openai":
            self.keys = "a variable that you name as `api_key_env` of its connection"
        lacks_key = missing or (provider in ("openai", "hosted_vllm", "litellm_proxy", "lm_studio") and not has_own_key)
        return "none" if connection.api_base and lacks_key else None


class _Effect(NamedTuple):
    """What LiteLLM does with the settings of a request, without a word."""

    ignored: frozenset[str] = frozenset()
    thinking_budget: int = 0


@lru_cache(maxsize=256)
def _effect(model: str, temperature: float | None, effort: str | None) -> _Effect:
    settings = {"temperature": temperature, "reasoning_effort": None if effort == "none" else effort}
    settings = {name: value for name, value in settings.items() if value is not None}
    if not (settings and facts_of(model).is_listed):
        return _Effect()
    try:
        whole = translated(model, **settings)
        ignored = [name for name in settings if translated(model, **(settings | {name: None})) == whole]
    except Exception:  # The request itself is then refused, in the same words.
        return _Effect()
    return _Effect(frozenset(ignored), (whole.get("thinking") or {}).get("budget_tokens", 0))
