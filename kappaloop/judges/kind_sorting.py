"""Having a model propose kinds of failure, and give each failed run one.

To give a run its kind is a job, so it is retried, capped, stored, priced and forgotten as a verdict is. Its score is
the kind's place in `Sorter.names`. The list is in the fingerprint, and what the judges said of the run is in the key.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kappaloop.core.digest import digest
from kappaloop.core.errors import ModelAccessError, excerpt
from kappaloop.core.failure_kinds import OTHER, Kinds
from kappaloop.core.judge import MODEL_DEFAULTS, Judge, Settings
from kappaloop.core.rubric import Level, Rubric
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Usage, Verdict
from kappaloop.files.cells import identifier
from kappaloop.judges.failures import RequestError
from kappaloop.judges.job import Job
from kappaloop.judges.replies import BadReplyError, ParsedReply, object_schema
from kappaloop.judges.reply_json import objects_in
from kappaloop.judges.runner import Runner
from kappaloop.judges.unit_replies import Part
from kappaloop.prompts.failure_kinds import (
    MOST_PROPOSED,
    account_of,
    proposal_request,
    sorting_instructions,
    sorting_request,
)
from kappaloop.prompts.rendering import Messages

# These are in the key of each stored answer, so they must not change. No prompt shows the rubric.
_RUBRIC = Rubric(
    question="Which kind of failure is it?",
    levels=(Level(score=0, description="None on the list."), Level(score=1, description="One on the list.")),
    pass_level=1,
    sees=("steps",),
)
_SETTINGS = Settings(max_trace_chars=8000)
_CHARS_FOR_A_PROPOSAL = 100_000
_TOKENS_FOR_A_PROPOSAL = 8192
_TEXT = {"type": "string"}


@dataclass(frozen=True, kw_only=True)
class KindJob(Job):
    """A job that asks for a failed run's kind. The model sees the `reasons`, which are redacted, and not the run."""

    names: Sequence[str]
    trace_hash: str
    reasons: Sequence[str]

    @property
    def run_hash(self) -> str:
        return self.trace_hash

    @property
    def extras_hash(self) -> str:
        return digest(self.reasons)

    @property
    def why_not_applicable(self) -> str | None:
        return None if self.reasons else "No judge gave a reason."

    def transcript(self, max_chars: int) -> Any:
        return account_of(self.reasons, max_chars)

    def prompt(self, transcript: Any, part: Part = None) -> Messages:
        return sorting_request(self.judge.template, transcript)

    def reply_schema(self) -> dict[str, Any]:
        return object_schema(reason=_TEXT, kind={**_TEXT, "enum": list(self.names)})

    def read(self, reply: str, part: range | None = None) -> ParsedReply:
        answer, objects = objects_in(reply)
        answers = [found for found in objects if isinstance(found.get("kind"), str)]
        named = {identifier(found["kind"]) for found in answers}
        if len(named) != 1 or not named <= set(self.names):
            raise BadReplyError(f'no single "kind" from the list in the reply {excerpt(answer)}')
        return ParsedReply(score=self.names.index(named.pop()), reason=_one_line(answers[-1].get("reason") or ""))


class Sorter:
    """One model with one list of kinds."""

    def __init__(self, model: str, kinds: Kinds) -> None:
        self.names = (OTHER, *sorted(kinds))
        self.judge = Judge(
            name="kinds",
            rubric=_RUBRIC,
            template=sorting_instructions(kinds),
            model=model,
            settings=_SETTINGS,
            prompt_format=2,
            model_defaults=MODEL_DEFAULTS,
        )

    def job(self, trace_id: str, trace_hash: str, reasons: Sequence[str]) -> KindJob:
        unread = Trace(id=trace_id, task="")
        return KindJob(self.judge, unread, names=self.names, trace_hash=trace_hash, reasons=tuple(reasons))

    def kind_in(self, verdict: Verdict) -> str | None:
        return None if verdict.score is None else self.names[int(verdict.score)]


def propose_kinds(runner: Runner, model: str, remarks: Sequence[Sequence[str]]) -> tuple[Kinds, Usage]:
    """Ask for a list of kinds. `remarks` has what was said of each of some failed runs."""
    kinds = {"type": "array", "items": object_schema(name=_TEXT, description=_TEXT)}
    schema = {"name": "kinds", "strict": True, "schema": object_schema(kinds=kinds)}
    form = {"type": "json_schema", "json_schema": schema}
    params = {"temperature": 0.0, "max_tokens": _TOKENS_FOR_A_PROPOSAL, "response_format": form}
    try:
        text, usage = runner.ask(model, proposal_messages(remarks), params)
        return read_kinds(text), usage
    except (RequestError, BadReplyError) as error:
        raise ModelAccessError(f"{model} proposed no kinds: {error}. Try again, or name another --model.") from None


def proposal_messages(remarks: Sequence[Sequence[str]]) -> Messages:
    return proposal_request([account_of(each, _CHARS_FOR_A_PROPOSAL // len(remarks)) for each in remarks])


def read_kinds(reply: str) -> Kinds:
    """The kinds in a reply, with names that a judge could bear."""
    answer, objects = objects_in(reply)
    listed: Iterable[Any] = next((each["kinds"] for each in objects[::-1] if isinstance(each.get("kinds"), list)), [])
    kinds: dict[str, str] = {}
    for each in listed:
        if isinstance(each, dict) and isinstance(each.get("name"), str) and isinstance(each.get("description"), str):
            name = "_".join(re.findall(r"[^\W_]+", identifier(each["name"])))[:64]
            if name not in ("", OTHER) and (description := _one_line(each["description"])):
                kinds.setdefault(name, description)
    if not kinds:
        raise BadReplyError(f"there is none in the reply {excerpt(answer)}")
    return dict(list(kinds.items())[:MOST_PROPOSED])


def _one_line(text: object) -> str:
    return " ".join(str(text).encode(errors="replace").decode().split())
