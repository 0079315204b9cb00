"""Making a judge's lessons, and showing what they do to its prompt."""

from collections.abc import Sequence
from difflib import unified_diff

from kappaloop.core.judge import Judge
from kappaloop.core.lessons import Example
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage
from kappaloop.judges.failures import RequestError
from kappaloop.judges.replies import BadReplyError, read_rules, rules_schema
from kappaloop.judges.runner import Runner
from kappaloop.prompts.lessons import MOST_RULES, Remark, example_text, guidance_request
from kappaloop.prompts.rendering import fill_template
from kappaloop.prompts.transcript import Transcript

__all__ = ["Remark", "distil", "example_of", "prompt_diff"]

LONGEST_EXAMPLE = 3000
_MOST_TOKENS = 2048


def example_of(judge: Judge, trace: Trace, answer: str) -> Example | None:
    """A trace and people's answer as an example for a judge's prompt, or None if the trace is too long.

    Shortening it could cut out the very thing that people's answer was about. Examples have no
    metadata, so a judge that sees some gets none.
    """
    if judge.rubric.metadata:
        return None
    text = example_text(
        Transcript(
            trace, judge.rubric.sees, max_chars=judge.settings.max_trace_chars, prompt_format=judge.prompt_format
        )
    )
    return Example(run=text, answer=answer) if len(text) <= LONGEST_EXAMPLE else None


def distil(runner: Runner, model: str, judge: Judge, remarks: Sequence[Remark]) -> tuple[tuple[str, ...] | str, Usage]:
    """Ask a model to draw rules from people's remarks. Returns the rules, or why there are none, and the usage."""
    schema = {"name": "guidance", "strict": True, "schema": rules_schema()}
    form = {"type": "json_schema", "json_schema": schema}
    params = {"temperature": 0.0, "max_tokens": _MOST_TOKENS, "response_format": form}
    usage = Usage()
    try:
        text, usage = runner.ask(model, guidance_request(judge, remarks), params)
        return read_rules(text)[:MOST_RULES], usage
    except (RequestError, BadReplyError) as error:
        return str(error), usage


def prompt_diff(old: Judge, new: Judge) -> str:
    def lines(judge: Judge) -> list[str]:
        parts = {part: f"(the {part})" for part in judge.rubric.shown}
        return fill_template(judge, parts, whole="(the run)", reference="", has_tool_schemas=True).splitlines()

    return "\n".join(unified_diff(lines(old), lines(new), old.fingerprint[:8], new.fingerprint[:8], lineterm=""))
