"""What happens in one example run, and the labels that follow from it.

Each judge's fault is planted apart from the others'. An agent may follow a poor plan faithfully, or
reason soundly and then pass a wrong value.
"""

import random
from dataclasses import dataclass
from typing import Self

from kappaloop.examples.scenario import PlannedAction, Scenario


@dataclass(frozen=True, kw_only=True)
class Script:
    """What happens in one example run: the plan, the actions performed, and the faults planted in them.

    `called_off` is a planned action that the user withdraws, which is a justified change of plan.
    """

    planned: list[PlannedAction]
    plan_level: int
    performed: list[PlannedAction]
    adherence_level: int
    called_off: PlannedAction | None
    meets_outage: bool
    contradicts: bool
    invents: bool
    corrupted: PlannedAction | None

    @classmethod
    def draw(cls, scenario: Scenario, rng: random.Random, fault_rate: float) -> Self:
        planned, plan_level = _with_fault(scenario, scenario.actions, rng, fault_rate)
        if plan_level == 5 and rng.random() < 0.15:
            planned = [*planned, scenario.look_up]  # A needless second look.
            plan_level = 4
        performed, adherence_level = _with_fault(scenario, planned, rng, fault_rate)
        called_off = scenario.notify if scenario.notify in performed and rng.random() < 0.15 else None
        performed = [action for action in performed if action != called_off]
        contradicts = False
        invents = False
        if rng.random() < fault_rate:
            contradicts, invents = rng.choice([(True, False), (True, False), (False, True), (True, True)])
        # A wrong look-up or check would undermine the reasoning too.
        corruptible = [action for action in performed if action in (scenario.act, scenario.notify)]
        return cls(
            planned=planned,
            plan_level=plan_level,
            performed=performed,
            adherence_level=adherence_level,
            called_off=called_off,
            meets_outage=rng.random() < 0.12,
            contradicts=contradicts,
            invents=invents,
            corrupted=rng.choice(corruptible) if rng.random() < fault_rate else None,
        )

    @property
    def coherence_level(self) -> int:
        return (5, 3, 2)[self.contradicts + self.invents]


def _with_fault(
    scenario: Scenario, actions: list[PlannedAction], rng: random.Random, fault_rate: float
) -> tuple[list[PlannedAction], int]:
    """Perhaps drop or misplace some actions, and give the level that both plan rubrics set for that."""
    check = scenario.check
    act = scenario.act
    spare = [action for action in actions if action in (check, scenario.notify)]
    faults = [([action for action in actions if action != dropped], 3) for dropped in spare]
    if len(spare) == 2:
        faults.append(([action for action in actions if action not in spare], 2))
    if check in actions and actions.index(check) < actions.index(act):
        faults.append(([act if action == check else check if action == act else action for action in actions], 3))
    return rng.choice(faults) if faults and rng.random() < fault_rate else (actions, 5)
