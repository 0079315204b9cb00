"""LangSmith runs: flat, as a tree, as a page of a query, or as the posts and patches that its SDK sends."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from kappaloop.core.errors import InputError
from kappaloop.core.span import SpanKind, Tokens
from kappaloop.traces.formats.base import BAD_RECORD, Format, TraceFragment, merged, placed
from kappaloop.traces.messages.tools import tools_in
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord, plain_metadata
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in

_KINDS: dict[str, SpanKind] = {"llm": "model", "chat_model": "model", "tool": "tool"}
_TELLING_KEYS = ("run_type", "dotted_order", "parent_run_ids")


def _recognises(record: Json) -> bool:
    return _is_run(record) or any(map(_is_run, mappings(record.get("items"))[:1]))


def _is_run(record: Json) -> bool:
    return "id" in record and (not record.keys().isdisjoint(_TELLING_KEYS) or record.get("operation") == "patch")


def _read(record: Json) -> Iterator[TraceFragment]:
    if not _is_run(record):
        yield from (part for run in record["items"] for part in _read(run))
        return
    if "is_root" in record and not record.get("run_type"):
        raise InputError(
            "this LangSmith run has no run_type. Add RUN_TYPE, INPUTS and OUTPUTS to the query's `selects`."
        )
    # A query lists all of a run's ancestors, from the root down.
    if not record.get("parent_run_id") and (ancestors := record.get("parent_run_ids")):
        record = record | {"parent_run_id": ancestors[-1], "trace_id": record.get("trace_id") or ancestors[0]}
    times = {key: nanoseconds(record.get(key)) for key in ("start_time", "end_time")}
    # A patch, or an old export, may not name its trace. So runs are grouped once all are read.
    yield TraceFragment(_join, "", record | times | {"id": str(record["id"]), "child_runs": None})
    for child in mappings(record.get("child_runs")):
        yield from _read(merged([{"parent_run_id": record["id"], "trace_id": record.get("trace_id")}, child]))


def _join(_: str, parts: list[TraceFragment]) -> Iterator[LoggedRun | InputError]:
    versions = defaultdict(list)
    for part in sorted(parts, key=lambda part: ("run_type" not in part.value, part.value["end_time"] or 0)):
        versions[part.value["id"]].append(part)
    runs = {name: merged(part.value for part in own) for name, own in versions.items()}
    traces = defaultdict(list)
    for name, trace_id in _trace_ids(runs).items():
        traces[trace_id].append(name)
    for trace_id, names in traces.items():
        place = versions[names[0]][0].place
        try:
            run = assemble("langsmith", [_span(runs[name]) for name in names], {"id": trace_id})
            # A stored root has the sum of the runs below it.
            total = _stored_tokens(runs.get(trace_id, {}))
            yield replace(run, place=place, stated_tokens=total if total and total.input and total.output else None)
        except BAD_RECORD as error:
            yield placed(place, error)


def _trace_ids(runs: dict[str, Json]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in runs:
        path: dict[str, None] = {}
        while name in runs and name not in found and name not in path:
            path[name] = None
            if named := name_in(runs[name].get("trace_id")):
                found[name] = named
            else:
                name = name_in(runs[name].get("parent_run_id")) or name
        found |= dict.fromkeys(path, found.get(name, name))
    return found


def _span(run: Json) -> SpanRecord:
    extra = mapping(decoded(run.get("extra")))
    metadata = mapping(extra.get("metadata")) | mapping(decoded(run.get("metadata")))
    inputs = run.get("inputs")
    outputs = run.get("outputs")
    error = as_text(run.get("error") or run.get("error_preview"))
    has_failed = error or str(run.get("status")).lower() == "error"
    span = SpanRecord(
        id=run["id"],
        kind=_KINDS.get(str(run.get("run_type")).lower(), "other"),
        name=as_text(run.get("name")),
        parent=name_in(run.get("parent_run_id")),
        start=run.get("start_time"),
        end=run.get("end_time"),
        order=as_text(run.get("dotted_order")),
        status="error" if has_failed else "ok" if run.get("end_time") else None,
        error=error or None,
        agent=name_in(metadata.get("lc_agent_name")),
        model=name_in(metadata.get("ls_model_name")),
        source={"metadata": metadata} | run,
        # A run's own session_id is its project.
        facts={"session": first(metadata, "thread_id", "session_id", "conversation_id") or run.get("thread_id")},
    )
    if not span.parent:
        span.facts |= {"metadata": plain_metadata(metadata), "agent_version": name_in(metadata.get("revision_id"))}
    if span.kind == "tool":
        # Hidden inputs are empty too, but then so are the outputs.
        span.call = executed_call(span.name, inputs or ({} if outputs else None), outputs, extra.get("tool_call_id"))
    elif span.kind == "model" or not span.parent:
        span.tools = tools_in(mapping(extra.get("invocation_params")).get("tools"))
        span.take_payloads(_unflattened(inputs) or inputs, outputs)
        span.tokens = span.tokens or read_tokens(metadata.get("usage_metadata")) or _stored_tokens(run)
    return span


def _stored_tokens(run: Json) -> Tokens | None:
    details = mapping(run.get("prompt_token_details"))
    return read_tokens(run | {"prompt_token_details": details.get("raw", details)})


def _unflattened(inputs: object) -> list[Json]:
    """Split a chat back into messages, where LangChain's local tracers wrote it as one prompt.

    The tools' results are left out, since they come from the tools' own runs.
    """
    prompts = mapping(inputs).get("prompts")
    if not (isinstance(prompts, list) and prompts and str(prompts[0]).startswith(("System: ", "Human: "))):
        return []
    pieces = re.split(r"(?:^|\n)(System|Human|AI|Tool): ", prompts[0])[1:]
    return [{"role": r, "content": text} for r, text in zip(pieces[::2], pieces[1::2], strict=True) if r != "Tool"]


LANGSMITH = Format(("langsmith",), _recognises, _read)
