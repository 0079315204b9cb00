"""Real logs of 11 kinds, against the answers in their manifest."""

import json
import random

import pytest

from kappaloop import load_traces
from kappaloop.core.span import Tokens
from kappaloop.traces.export import native_record
from tests.support.records import write, write_records


@pytest.fixture
def samples(public_data):
    folder = public_data / "trace_formats"
    return {folder / entry["path"]: entry for entry in json.loads((folder / "MANIFEST.json").read_text())}


def values_in(path):
    text = path.read_text(encoding="utf-8")
    return [json.loads(line) for line in text.split("\n") if line] if path.suffix == ".jsonl" else [json.loads(text)]


def test_every_file_gives_the_answers_of_the_manifest(samples):
    assert len(samples) == 29
    for path, expected in samples.items():
        traces = load_traces(path)
        tokens, names = Tokens.total(t.tokens for t in traces), [[call.name for call in t.calls] for t in traces]
        found = {
            "n_traces": len(traces),
            "tool_names": names[0],
            "tool_names_per_trace": names,
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "cached_input_tokens": tokens.cached,
        }
        # For these two, null in the manifest means that it takes no side.
        judged = {
            "has_plan": any(t.plan for t in traces),
            "n_tool_errors": sum(c.failed for t in traces for c in t.calls),
        }
        found |= {key: value for key, value in judged.items() if expected[key] is not None}
        assert expected | {key: value for key, value in found.items() if key in expected} == expected, path


def test_export_then_import_gives_the_same_traces(samples):
    for path in samples:
        traces = load_traces(path)
        assert load_traces(write_records(map(native_record, traces))) == traces, path


def test_no_ciphertext_or_host_setting_reaches_a_trace(samples):
    for path in samples:
        exported = json.dumps([native_record(trace) for trace in load_traces(path)])
        assert [
            mark for mark in ("gAAAAAB", "EqEECkYI", "LANGSMITH_", "public_key", "attachment://") if mark in exported
        ] == []


def test_files_saved_on_windows_read_the_same(samples):
    for path in (path for path in samples if path.suffix != ".eval"):
        lines = [
            json.dumps(value, ensure_ascii=False, indent=1 if path.suffix == ".json" else None)
            for value in values_in(path)
        ]
        saved = "\ufeff\n" + "\n\n".join(lines) + "\n\n"
        assert load_traces(write("saved", saved.replace("\n", "\r\n"))) == load_traces(path), path


def pieces(value):
    """The smallest records into which an export of spans can be cut."""
    if isinstance(value, list):
        return [piece for item in value for piece in pieces(item)]
    for key in (
        "resourceSpans",
        "batches",
        "scopeSpans",
        "instrumentationLibrarySpans",
        "spans",
        "data",
        "observations",
    ):
        if key in value:
            return [value | {key: [piece]} for piece in pieces(value[key])]
    return [value]


@pytest.mark.parametrize("seed", range(3))
def test_real_spans_in_any_order_and_one_to_a_line_read_the_same(samples, seed):
    kinds = ("otel_genai_current", "otel_genai_legacy", "openinference", "langsmith", "langfuse")
    paths = [path for path, entry in samples.items() if entry["format"] in kinds or "trace_spans" in path.name]
    assert len(paths) == 13
    for path in paths:
        cut = pieces(values_in(path))
        assert len(cut) > 5
        random.Random(seed).shuffle(cut)
        assert load_traces(write_records(cut)) == load_traces(path), path


def test_a_sweep_takes_all_the_formats_at_once(samples, cli, server):
    folders = sorted({path.parent for path in samples})
    outcome = cli("sweep --json --model openai/judge --api-base", server.url, *folders)
    outcome.shows(traces=sum(entry["n_traces"] for entry in samples.values()), errors=0, traces_with_plan=4)
