"""One prompt for the questions of several judges. The run is shown once."""

from collections.abc import Sequence

from kappaloop.core.judge import Judge
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order
from kappaloop.prompts.rendering import Messages, fill_template, messages_of, reference_text
from kappaloop.prompts.transcript import Transcript
from kappaloop.prompts.wording import wording_of


def render_fused(judges: Sequence[Judge], trace: Trace, transcript: Transcript, order: Order) -> Messages:
    """Build the messages that put several judges' questions in one request.

    The judges share their settings. `transcript` has every part that any of them sees.
    """
    parts = transcript.parts()
    reference = reference_text(judges[0], trace)
    sections = ["\n".join(filter(None, [*parts.values(), reference])), "Answer each question below on its own."]
    for judge in judges:
        body = fill_template(
            judge,
            {part: f"(the {part} above)" for part in judge.rubric.sees if part in parts},
            whole="",
            reference=reference and "The standard for a correct run is given above.",
            has_tool_schemas=bool(trace.tools),
            order=order,
        )
        hidden = [part for part in parts if part not in judge.rubric.sees]
        caution = f"Answer this one as if you had not seen the {' or the '.join(hidden)}.\n" if hidden else ""
        sections.append(f"# {judge.name}\n{caution}{body.strip()}")
    forms = ",\n ".join(f'"{judge.name}": {wording_of(judge.rubric).form(order)}' for judge in judges)
    instruction = "Reply with one JSON object that has a key for each question. Write each reason before you decide."
    instruction += "".join(dict.fromkeys(wording_of(judge.rubric).fused_instruction(trace) for judge in judges))
    return messages_of("\n\n".join(sections), f"{instruction}\n{{{forms}}}")
