"""What a set of traces holds, and what each judge would find missing."""

import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.judge import Judge
from kappaloop.core.span import Tokens
from kappaloop.core.trace import Trace
from kappaloop.files.text import replacing
from kappaloop.judges.evaluation import Job
from kappaloop.traces.export import native_record
from kappaloop.traces.loading import Loader
from kappaloop.traces.run import clean_id

FACTS = ("plan", "tool_schemas", "reference", "success", "group", "agent_version", "session", "started_at", "tokens")
_TRACES_BETWEEN_UPDATES = 500


@dataclass
class Inventory:
    """`having` counts the traces with each fact, and `lacking` the reasons for which each judge would not apply."""

    loader: Loader
    traces: int = 0
    failed_calls: int = 0
    tools: Counter[str] = field(default_factory=Counter)
    tokens: Tokens = field(default_factory=Tokens)
    having: Counter[str] = field(default_factory=Counter)
    lacking: dict[str, Counter[str]] = field(default_factory=dict)
    first_ids: list[str] = field(default_factory=list)
    listed: list[dict[str, Any]] | None = None
    prompts: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {
            "formats": dict(self.loader.formats),
            "traces": self.traces,
            "calls": self.tools.total(),
            "failed_calls": self.failed_calls,
            "tools": dict(self.tools.most_common()),
            **_token_counts(self.tokens),
            "plan_presence": self.having["plan"] / self.traces if self.traces else None,
            "traces_with": {fact: self.having[fact] for fact in FACTS},
            "judges": [
                {"name": name, "applicable": self.traces - reasons.total(), "not_applicable": dict(reasons)}
                for name, reasons in self.lacking.items()
            ],
            "repeated": self.loader.repeated,
            "skipped_records": self.loader.skipped,
            "notes": self.loader.notes,
            **({} if self.listed is None else {"list": self.listed}),
            **({"prompts": self.prompts} if self.prompts else {}),
        }


def take_inventory(
    loader: Loader,
    traces: Iterable[Trace],
    judges: Sequence[Judge],
    *,
    list_each: bool = False,
    show: str | None = None,
    out: Path | None = None,
    on_status: Callable[[str], None] = lambda text: None,
) -> Inventory:
    """Go through the traces once. `show` is an id, or else a position from 1. `out` gets the native records."""
    found = Inventory(loader, lacking={judge.name: Counter() for judge in judges}, listed=[] if list_each else None)

    def counted() -> Iterator[Trace]:
        wanted, shown = clean_id(show or ""), None
        for trace in traces:
            _count(found, trace, judges)
            if trace.id == wanted or (shown is None and wanted == str(found.traces)):
                shown = trace
            if found.traces % _TRACES_BETWEEN_UPDATES == 0:
                on_status(f"{found.traces:,} traces read")
            yield trace
        if shown:
            found.prompts = {judge.name: _prompt(Job(judge, shown)) for judge in judges}
        elif show is not None:
            raise InputError(f"No trace has the id or position {show!r}. {suggest(show, found.first_ids)}")

    if out:
        _write_native(out, counted())
    for _ in () if out else counted():
        pass
    return found


def _count(found: Inventory, trace: Trace, judges: Sequence[Judge]) -> None:
    calls, tokens = trace.calls, trace.tokens if trace.spans else None
    found.traces += 1
    found.first_ids += [trace.id] if found.traces <= 10 else []
    found.tools.update([call.name for call in calls])
    found.failed_calls += sum(call.failed for call in calls)
    if tokens := tokens if tokens != Tokens() else None:
        found.tokens = Tokens.total([found.tokens, tokens])
    values = (trace.plan, trace.tools or None, trace.reference, trace.success, trace.group, trace.agent_version)
    values_by_fact = zip(FACTS, (*values, trace.session, trace.started_at, tokens), strict=True)
    found.having.update([fact for fact, value in values_by_fact if value is not None])
    for judge in judges:
        if reason := Job(judge, trace).why_not_applicable:
            found.lacking[judge.name][reason] += 1
    if found.listed is not None:
        entry = {"id": trace.id, "steps": len(trace.steps), "tool_names": [call.name for call in calls]}
        found.listed.append(entry | _token_counts(tokens or Tokens()) | {"plan_present": trace.plan is not None})


def _token_counts(tokens: Tokens) -> dict[str, int | None]:
    return {f"{kind}_tokens": number for kind, number in asdict(tokens).items()}


def _prompt(job: Job) -> str:
    if reason := job.why_not_applicable:
        return f"Not applicable, so no model is asked. {reason}"
    shown, settings = job.redacted(), job.judge.settings
    first_call = 1 if settings.score_only and job.judge.rubric.unit == "call" else None
    return "\n\n".join(each["content"] for each in shown.prompt(shown.transcript(settings.max_trace_chars), first_call))


def _write_native(path: Path, traces: Iterable[Trace]) -> None:
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", 6, file, 0) if path.suffix == ".gz" else nullcontext(file) as out,
    ):
        for trace in traces:
            out.write(f"{json.dumps(native_record(trace), ensure_ascii=False)}\n".encode())
