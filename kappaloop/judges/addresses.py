"""Which server each of a command's models is at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.judges.connections import Connection

# Providers that have no address until the user gives one.
_SELF_HOSTED = frozenset({"azure", "azure_ai", "hosted_vllm", "litellm_proxy", "lm_studio", "ollama", "ollama_chat"})
_NEARLY_THE_SAME = 0.85


@dataclass(frozen=True)
class Addresses:
    """The connections of a command's `models`. `api_base` is the address of those that have none of their own."""

    models: Sequence[str] = ()
    api_base: str | None = None
    connections: Mapping[str, Connection] = field(default_factory=dict)

    def of(self, model: str) -> Connection:
        own = self.connections.get(model, Connection())
        if own.api_base:
            return own
        if not self.api_base or (len({*self.models, model}) > 1 and _provider(model) != self._provider_at_base(model)):
            self._refuse_near_miss(model)
            return own
        fields: dict[str, Any] = dict(own) | {"api_base": self.api_base}
        return Connection.model_construct(own.model_fields_set - {"api_base"}, **fields)

    def _refuse_near_miss(self, model: str) -> None:
        """With a slip in a connection's name, traces meant for the user's own server would go to the provider."""
        if model in self.connections or model.startswith(LOCAL_PREFIX):
            return
        unused = {name.lower(): name for name in self.connections if name not in self.models}
        wanted = model.lower()
        same = [name for name in unused if name.endswith(f"/{wanted}") or wanted.endswith(f"/{name}")]
        if near := same or get_close_matches(wanted, unused, cutoff=_NEARLY_THE_SAME):
            raise InputError(
                f"`connections` names {unused[near[0]]}, but not {model}, whose requests would go to its provider. "
                f"Correct the name, or add `{model}: {{}}` there if that is what you want."
            )

    def _provider_at_base(self, model: str) -> str:
        """One address cannot be several providers' server, and each would send it a key."""
        unplaced = [each for each in (*self.models, model) if not self.connections.get(each, Connection()).api_base]
        providers = {_provider(each) for each in unplaced if not each.startswith(LOCAL_PREFIX)}
        meant = providers if len(providers) < 2 else (providers & _SELF_HOSTED or providers & {"openai"})
        if len(providers) > 1 and len(meant) != 1:
            raise InputError(
                f"--api-base names one server, and the models are of {' and '.join(sorted(providers))}. "
                "Give each model its own `api_base` under `connections` in the config."
            )
        return next(iter(meant), "")


def _provider(model: str) -> str:
    from kappaloop.judges.model_facts import facts_of

    return facts_of(model).provider
