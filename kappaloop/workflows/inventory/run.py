"""What a set of traces holds, and what each judge would find missing."""

import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.judge import Judge
from kappaloop.core.notes import few_plans_note
from kappaloop.core.span import Tokens
from kappaloop.core.trace import Trace
from kappaloop.files import kinds
from kappaloop.files.text import check_output, replacing
from kappaloop.judges.job import Job
from kappaloop.traces.export import native_record
from kappaloop.traces.loader import Loader
from kappaloop.traces.run import clean_id

FACTS: dict[str, Callable[[Trace], object]] = {
    "plan": lambda trace: trace.plan,
    "tool_schemas": lambda trace: trace.tools,
    "reference": lambda trace: trace.reference is not None,
    "expected": lambda trace: trace.expected,
    "success": lambda trace: trace.success is not None,
    "group": lambda trace: trace.group,
    "agent_version": lambda trace: trace.agent_version,
    "session": lambda trace: trace.session,
    "started_at": lambda trace: trace.started_at,
}
_NO_TOKENS = Tokens()
_IDS_SUGGESTED = 10


@dataclass
class Inventory:
    """Counts of what a set of traces holds.

    `having` counts the traces that have each of the `FACTS`. `lacking` counts, for each judge, the reasons why it would
    not apply, and `shortened` the traces that are too long for it to see whole. `listed` has a row for each trace, and
    `prompts` each judge's prompt for one trace, if those were asked for. `turns` counts each session's traces.
    """

    loader: Loader
    traces: int = 0
    failed_calls: int = 0
    tools: Counter[str] = field(default_factory=Counter)
    tokens: Tokens = field(default_factory=Tokens)
    having: Counter[str] = field(default_factory=Counter)
    lacking: dict[str, Counter[str]] = field(default_factory=dict)
    shortened: Counter[str] = field(default_factory=Counter)
    turns: Counter[str] = field(default_factory=Counter)
    listed: list[dict[str, Any]] | None = None
    prompts: dict[str, str] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        few_plans = few_plans_note(self.having["plan"], self.traces)
        return [*self.loader.notes, *filter(None, [self._sessions_note, few_plans])]

    @property
    def _sessions_note(self) -> str | None:
        sizes = [size for size in self.turns.values() if size > 1]
        if self.loader.joins_sessions or not sizes:
            return None
        return (
            f"Sessions of several turns: {len(sizes):,}, in {sum(sizes):,} traces. Each turn is judged apart. "
            "To judge whole conversations, pass --join-sessions."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "formats": dict(self.loader.formats),
            "traces": self.traces,
            "calls": self.tools.total(),
            "failed_calls": self.failed_calls,
            "tools": dict(self.tools.most_common()),
            **_token_counts(self.tokens),
            "plan_presence": self.having["plan"] / self.traces if self.traces else None,
            "traces_with": {fact: self.having[fact] for fact in (*FACTS, "tokens")},
            "judges": [
                {
                    "name": name,
                    "applicable": self.traces - reasons.total(),
                    "not_applicable": dict(reasons),
                    "shortened": self.shortened[name],
                }
                for name, reasons in self.lacking.items()
            ],
            "repeated": self.loader.repeated,
            "skipped_records": self.loader.skipped,
            "notes": self.notes,
            "doubts": dict(self.loader.doubts.counts),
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
    version: str | None = None,
) -> Inventory:
    """Count what the traces hold, in one pass through them.

    `show` picks the trace whose prompts are kept, by its id or else by its position from 1. With `out`, the traces are
    also written there in kappaloop's own format, as runs of the agent `version` if one is given.
    """
    if version is not None:
        if not (out and version.strip()):
            raise InputError("--as-version names the runs that --out writes, as in --as-version v2 --out v2.jsonl.")
        traces = (_as_run_of(version.strip(), trace) for trace in traces)
    inventory = Inventory(loader, lacking={judge.name: Counter() for judge in judges}, listed=[] if list_each else None)
    wanted = clean_id(show or "")
    shown = None
    first_ids = []
    with _native_file(out) if out else nullcontext() as file:
        for position, trace in enumerate(traces, start=1):
            _count(inventory, trace, judges)
            if file:
                file.write(f"{json.dumps(native_record(trace), ensure_ascii=False)}\n".encode())
            if trace.id == wanted or (shown is None and wanted == str(position)):
                shown = trace
            if position <= _IDS_SUGGESTED:
                first_ids.append(trace.id)
        if shown:
            inventory.prompts = {judge.name: _prompt(Job(judge, shown)) for judge in judges}
        elif show is not None:
            raise InputError(f"No trace has the id or position {show!r}. {suggest(show, first_ids)}")
    return inventory


def _as_run_of(version: str, trace: Trace) -> Trace:
    """Two versions that ran the same tasks often log the same ids, and a store holds one run for each id."""

    def prefixed(name: str) -> str:
        return f"{version}-{name.removeprefix(f'{version}-')}"

    # A session's name is the id of its joined turns.
    session = prefixed(trace.session) if trace.session else None
    return replace(trace, agent_version=version, id=prefixed(trace.id), session=session)


def _count(inventory: Inventory, trace: Trace, judges: Sequence[Judge]) -> None:
    calls = trace.calls
    tokens = trace.tokens if trace.spans else _NO_TOKENS
    inventory.traces += 1
    if trace.session:
        inventory.turns[trace.session] += 1
    inventory.tools.update([call.name for call in calls])
    inventory.failed_calls += sum(call.failed for call in calls)
    inventory.having.update([fact for fact, has in FACTS.items() if has(trace)])
    if tokens != _NO_TOKENS:
        inventory.tokens = Tokens.total([inventory.tokens, tokens])
        inventory.having["tokens"] += 1
    for judge in judges:
        job = Job(judge, trace)
        if reason := job.why_not_applicable:
            inventory.lacking[judge.name][reason] += 1
        elif any(transcript.shortened_from for _, transcript in job.redacted().transcripts()):
            inventory.shortened[judge.name] += 1
    if inventory.listed is not None:
        entry = {"id": trace.id, "steps": len(trace.steps), "tool_names": [call.name for call in calls]}
        inventory.listed.append(entry | _token_counts(tokens) | {"plan_present": trace.plan is not None})


def _token_counts(tokens: Tokens) -> dict[str, int | None]:
    return {f"{kind}_tokens": number for kind, number in asdict(tokens).items() if kind != "unexplained"}


def _prompt(job: Job) -> str:
    """Return the text of the first call that the job would make, or the reason why it would make none."""
    if reason := job.why_not_applicable:
        return f"Not applicable, so no model is asked. {reason}"
    redacted = job.redacted()
    part, transcript = next(redacted.transcripts())
    return "\n\n".join(message["content"] for message in redacted.prompt(transcript, part))


@contextmanager
def _native_file(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    check_output(path, (), kind=kinds.TRACES)
    with replacing(path) as file:
        if path.suffix == ".gz":
            with gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                yield packed
        else:
            yield file
