"""The run that every client judges: a plan and eight tool calls. It needs only the standard library."""

import json
from pathlib import Path
from typing import Any

MODEL = "gpt-4.1"  # Never reached. The name makes each client ask for structured output.
QUESTIONS = ("plan quality", "plan adherence", "reasoning coherence", "argument correctness")
_TOOLS = "find_guest list_bookings get_booking read_terms check_rooms move_booking adjust_bill notify_guest"


def run(number: int) -> dict[str, Any]:
    booking = f"B-{number}"
    steps = [
        {
            "thought": f"Nothing so far stands against moving the stay, so the next step for {booking} is {tool}.",
            "tool": tool,
            "arguments": {"guest_id": f"G-{number}", "booking_id": booking, "note": "flight was cancelled"},
            "result": f"{tool} done: booking {booking}, one double room, 2 nights, 214.00 EUR, flexible rate, paid by "
            "bank transfer, may be moved until noon on the day of arrival.",
        }
        for tool in _TOOLS.split()
    ]
    return {
        "task": f"Guest {number}: my flight is off. Move booking {booking} by a day, fix the bill and confirm it.",
        "plan": "PLAN: 1. Find the guest and booking. 2. Check terms and rooms. 3. Move it and rebill. 4. Confirm.",
        "steps": steps,
        "answer": f"I moved {booking} by one day, corrected the bill and sent the confirmation.",
    }


def one_line_prompt(question: str, text: str) -> str:
    """For the clients that bring no rubric of their own."""
    return f"Rate the {question} of the agent's run below. Give a short reason, then your verdict.\n{text}"


def chat_log(number: int) -> dict[str, Any]:
    """The run in OpenAI's format."""
    each = run(number)
    messages: list[dict[str, Any]] = [{"role": "user", "content": each["task"]}]
    for index, step in enumerate(each["steps"]):
        function = {"name": step["tool"], "arguments": json.dumps(step["arguments"])}
        call = {"id": f"c{index}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": step["thought"], "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": step["result"]})
    messages.append({"role": "assistant", "content": each["answer"]})
    return {"id": f"run-{number}", "plan": each["plan"], "messages": messages}


def write_runs(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            print(json.dumps(chat_log(number)), file=file)
