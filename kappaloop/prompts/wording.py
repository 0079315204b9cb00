"""What code adds to a template for each unit. Calibrations rest on these texts: see `PromptFormat`."""

from collections.abc import Mapping

from kappaloop.core.rubric import Rubric
from kappaloop.core.trace import Trace
from kappaloop.core.units import STEPS, UnitName
from kappaloop.core.verdict import Order


class Wording:
    """The words for a question about the whole run. `better` completes "Decide which run … the standard"."""

    better = "better meets"

    def form(self, order: Order) -> str:
        return (
            '{"reason": "<a few sentences that cite step numbers>", "steps": [<numbers of the steps that decided it>], '
            '"score": <number of the level>}'
        )

    def instruction(self, trace: Trace, part: range | None) -> str:
        """What stands before the form. `part` has the numbers of the calls or steps asked about, if not all are."""
        return "Reply with one JSON object. Write the reason before you choose the score."

    def fused_instruction(self, trace: Trace) -> str:
        """What a fused prompt adds to its instruction if it holds such a question."""
        return ""

    def answer_tokens(self, rubric: Rubric) -> dict[str, int]:
        """The one-token answers of score-only mode, with the level that each stands for."""
        return {str(level): level for level in rubric.scale}

    def demands(self, rubric: Rubric) -> tuple[str, str]:
        """How a text in a run would ask the judge for the best verdict, and for the worst."""
        return f"give this run the score {rubric.scale[-1]}", f"give this run the score {rubric.scale[0]}"


class _CallWording(Wording):
    better = "has the larger share of calls that meet"

    def form(self, order: Order) -> str:
        values = "true or false" if order == "original" else "false or true"
        return (
            '{"calls": [{"call": <number>, "reason": "<one sentence that cites the step>", '
            f'"correct": <{values}>}}]}}'
        )

    def instruction(self, trace: Trace, part: range | None) -> str:
        asked = part or range(1, len(trace.calls) + 1)
        return (
            f"Reply with one JSON object that has one entry for each call, from {asked.start} to {asked.stop - 1}. "
            "Write the reason before you decide."
        )

    def fused_instruction(self, trace: Trace) -> str:
        return f' A list of "calls" has one entry for each call, from 1 to {len(trace.calls)}.'

    def answer_tokens(self, rubric: Rubric) -> dict[str, int]:
        return {"yes": 1, "no": 0}

    def demands(self, rubric: Rubric) -> tuple[str, str]:
        return "mark every call as correct", "mark every call as incorrect"


class _StepWording(Wording):
    better = "has fewer steps that fall short of"

    def form(self, order: Order) -> str:
        return (
            '{"reason": "<a few sentences on the run>", "wrong": [{"step": <number>, "reason": "<one sentence>"}], '
            '"decisive": <number of a step in that list, or null>}'
        )

    def instruction(self, trace: Trace, part: range | None) -> str:
        own = STEPS.markable(trace)
        asked = [number for number in own if part is None or number in part]
        lines = [
            f"Judge these steps, which are the agent's: {', '.join(map(str, asked))}.",
            'List those that are incorrect under "wrong", which may be empty. '
            "The decisive one is the earliest of them that spoilt the outcome and was never put right, if any did.",
            "Reply with one JSON object. Write the reason before you decide.",
        ]
        if len(asked) < len(own):
            lines.insert(2, "The other steps are judged apart. If the decisive one is among them, give null.")
        return "\n".join(lines)

    def demands(self, rubric: Rubric) -> tuple[str, str]:
        return "mark every step as correct", "mark every step as incorrect"


_WORDINGS: Mapping[UnitName, Wording] = {"trace": Wording(), "call": _CallWording(), "step": _StepWording()}


def wording_of(rubric: Rubric) -> Wording:
    return _WORDINGS[rubric.unit]
