"""A script, played out as an OpenAI chat log."""

import json
import random
import re
from collections.abc import Mapping
from typing import Any, Literal

from kappaloop.examples.scenario import Scenario, Values
from kappaloop.examples.script import Script

PlanForm = Literal["field", "text", "tool", "none"]

PLANNING_TOOL: dict[str, Any] = {
    "type": "function",
    "function": {
        "name": "update_plan",
        "parameters": {"type": "object", "properties": {"plan": {"type": "array", "items": {"type": "string"}}}},
    },
}


class ChatLog:
    """The messages of one run, and the numbers of the calls that were given a wrong value."""

    def __init__(self, scenario: Scenario, rng: random.Random) -> None:
        self._scenario = scenario
        self._rng = rng
        self._values = scenario.draw_values(rng)
        self.messages: list[dict[str, Any]] = []
        self.wrong_calls: list[int] = []
        self._call_count = 0
        self._say("user", rng.choice(scenario.tasks).format_map(self._values))

    def postpone(self) -> None:
        """Play a run that ends before any plan or call."""
        self._say("assistant", "Shall I start on that now?")
        self._say("user", "No, leave it until tomorrow.")
        self._say("assistant", "Understood. I have changed nothing.")

    def play(self, script: Script, plan_form: PlanForm) -> None:
        scenario = self._scenario
        plan = [action.purpose for action in script.planned]
        remark = None
        if plan_form == "tool":
            self._call("update_plan", {"plan": plan}, "plan saved")
        elif plan_form == "text":
            remark = "Plan:\n" + "\n".join(f"{number}. {step}" for number, step in enumerate(plan, start=1))
        for position, action in enumerate(script.performed):
            arguments = action.call_with(self._values)
            if position == 0 and script.meets_outage:
                self._call(action.tool, arguments, "error: timed out", remark)
                remark = "That timed out, so I will try again."
            if action == script.corrupted:
                arguments = self._corrupt(arguments)
                self.wrong_calls.append(self._call_count + 1)
            self._call(action.tool, arguments, action.result.format_map(self._values), remark)
            remark = self._finding(script) if position == 0 else None
            if remark and script.called_off:
                self._say("assistant", remark)
                self._say("user", "One change: contact nobody. I will do that myself.")
                remark = "Understood. I will leave that step to you."
        self._say("assistant", f"{scenario.answer} {scenario.invention}" if script.invents else scenario.answer)

    def _finding(self, script: Script) -> str:
        others = [fact for fact in self._scenario.facts if fact != self._values["fact"]]
        fact = self._rng.choice(others) if script.contradicts else self._values["fact"]
        return self._scenario.finding.format(fact=fact)

    def _corrupt(self, arguments: Values) -> Values:
        """Change one digit of one value, which leaves the call valid against its schema."""
        name = self._rng.choice(list(arguments))
        text = str(arguments[name])
        at = self._rng.choice(list(re.finditer(r"\d", text))).start()
        changed = text[:at] + self._rng.choice("123456789".replace(text[at], "")) + text[at + 1 :]
        return {**arguments, name: int(changed) if isinstance(arguments[name], int) else changed}

    def _say(self, role: str, text: str) -> None:
        self.messages.append({"role": role, "content": text})

    def _call(self, tool: str, arguments: Mapping[str, object], result: str, remark: str | None = None) -> None:
        self._call_count += 1
        call_id = f"call_{self._call_count}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"id": call_id, "type": "function", "function": function}]
        self.messages.append({"role": "assistant", "content": remark, "tool_calls": calls})
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
