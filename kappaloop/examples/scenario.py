"""The jobs that example runs carry out."""

import random
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from kappaloop.core.rubric import Frozen
from kappaloop.files.documents import read_yaml

Values = dict[str, str | int]


class PlannedAction(NamedTuple):
    """A tool, the plan's words for using it, and a correct call with its result."""

    tool: str
    purpose: str
    arguments: dict[str, str]
    result: str

    def call_with(self, values: Values) -> Values:
        return {name: values[slot.strip("{}")] for name, slot in self.arguments.items()}

    @property
    def schema(self) -> dict[str, Any]:
        types = {name: {"type": "integer" if slot == "{n}" else "string"} for name, slot in self.arguments.items()}
        parameters = {"type": "object", "properties": types, "required": list(types)}
        return {"type": "function", "function": {"name": self.tool, "parameters": parameters}}


class Scenario(Frozen):
    domain: str
    tasks: tuple[str, ...]
    ids: tuple[str, str]
    numbers: tuple[int, int]
    facts: tuple[str, ...]
    look_up: PlannedAction
    check: PlannedAction
    act: PlannedAction
    notify: PlannedAction
    finding: str
    answer: str
    invention: str

    @property
    def actions(self) -> list[PlannedAction]:
        return [self.look_up, self.check, self.act, self.notify]

    def draw_values(self, rng: random.Random) -> Values:
        return {
            "id": f"{self.ids[0]}-{rng.randint(100, 999)}",
            "ref": f"{self.ids[1]}-{rng.randint(100, 999)}",
            "n": rng.randint(*self.numbers),
            "who": f"u{rng.randint(10, 99)}@example.com",
            "fact": rng.choice(self.facts),
        }


def scenarios() -> list[Scenario]:
    """Every scenario, with the domains taking turns."""
    by_domain = read_yaml(Path(__file__).with_name("scenarios.yaml"))
    domains = [[Scenario(domain=domain, **job) for job in jobs] for domain, jobs in by_domain.items()]
    return list(chain.from_iterable(zip(*domains, strict=True)))
