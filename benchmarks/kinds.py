"""Measure `kappaloop kinds` against the kinds that annotators gave to failed runs of two public sets.

    python benchmarks/kinds.py DATA_FOLDER WORK_FOLDER

Each set in DATA_FOLDER has traces.jsonl.gz and errors.csv. Of trail_gaia, the test half is used.

No model is called. The script writes requests to WORK_FOLDER/<name>.txt, shuffled and with no label or id. Have a model
answer each file into <name>.answers.jsonl, in a context that has seen no other kind of file, and run the script
again. There are three rounds: step_correctness's reasons; a proposal, and the sorting into the annotators' kinds; and
the sorting into the proposed kinds. It then prints a Markdown table.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from prompts import RESAMPLES, batch_line, held_out, read_lines, replies_to, text_of, write_lines
from sklearn.metrics import adjusted_rand_score
from steps import rows_in, sweep

from kappaloop import load_traces
from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.core.digest import digest
from kappaloop.core.failure_kinds import OTHER, Kinds
from kappaloop.core.trace import Trace
from kappaloop.display.text import interval
from kappaloop.files.cells import identifier
from kappaloop.judges.batch import requests_of, verdicts_from
from kappaloop.judges.bundles import bundled
from kappaloop.judges.kind_sorting import Sorter, proposal_messages, read_kinds
from kappaloop.store.store import open_store
from kappaloop.traces.export import native_record
from kappaloop.workflows.browse.judges import Bench
from kappaloop.workflows.kinds.failures import JudgedRun, judged_runs
from kappaloop.workflows.kinds.proposing import remarks_to_read
from kappaloop.workflows.workspace import Workspace

MODEL = "openai/recorded"
STEP_FILES = 3
IMPACTS = ("high", "medium", "low")

# The kinds that annotators found in each run, by trace id. The run's main kind is first.
Annotated = Mapping[str, Sequence[str]]


def annotated(folder: Path) -> Annotated:
    """The main kind is that of the root cause, or where none is named, of the earliest error of the highest impact."""
    if folder.name == "agentrx_tau":
        rows = sorted(rows_in(folder / "errors.csv", "trace_id", "kind", "root_cause"), key=lambda row: row[2] != "yes")
    else:
        rows = rows_in(folder / "errors.csv", "trace_id", "kind", "impact", "step", "end_plan_tag")
        # The traces leave out the prompt that asks for that tag.
        rows = sorted(
            (row for row in rows if row[4] == "no"), key=lambda row: (IMPACTS.index(row[2]), int(row[3] or 0))
        )
    kinds = defaultdict[str, list[str]](list)
    for trace_id, kind, *_ in rows:
        kinds[trace_id].append(identifier(kind))
    return dict(kinds)


def step_replies(project: Path, work: Path, name: str) -> Path | None:
    sweep(project, "--requests", "requests.jsonl")
    texts = {each["custom_id"]: text_of(each["body"]) for each in read_lines(project / "requests.jsonl")}
    shuffled = sorted(texts.values(), key=digest)
    replies: dict[str, Any] = {}
    for number in range(STEP_FILES):
        replies |= replies_to(shuffled[number::STEP_FILES], work / f"{name}-steps-{number + 1}.txt")
    if len(replies) < len(texts):
        return None
    write_lines(project / "replies.jsonl", (batch_line(key, replies[text]) for key, text in texts.items()))
    return project / "replies.jsonl"


def proposed(remarks: Sequence[Sequence[str]], path: Path) -> Kinds | None:
    text = text_of({"messages": proposal_messages(remarks)})
    replies = replies_to([text], path)
    return read_kinds(json.dumps(replies[text])) if replies else None


def sorted_into(kinds: Kinds, failed: Sequence[JudgedRun], path: Path) -> list[str] | None:
    """Each run's kind. A reply that cannot be used is a kind of its own, and so a miss."""
    sorter = Sorter(MODEL, kinds)
    asked = [(bundle, requests_of(bundle)[0]) for run in failed for bundle in bundled([run.job(sorter)])]
    texts = sorted({text_of(request.body) for _, request in asked}, key=digest)
    if len(replies := replies_to(texts, path)) < len(texts):
        return None
    verdicts = (
        verdicts_from(bundle, [request], [batch_line(request.custom_id, replies[text_of(request.body)])], None)[0]
        for bundle, request in asked
    )
    return [sorter.kind_in(verdict) or "(error)" for verdict in verdicts]


def against_their_list(theirs: Sequence[Sequence[str]], given: Sequence[str]) -> dict[str, str]:
    main = [kinds[0] for kinds in theirs]
    names, codes = np.unique([main, given], return_inverse=True)
    first, second = codes.reshape(2, -1)
    kappa = cohen_kappa(first, second, scale=range(len(names)), rng=np.random.default_rng(0))
    among = sum(kind in kinds for kind, kinds in zip(given, theirs, strict=True))
    most_found = max(Counter(kind for kinds in theirs for kind in set(kinds)).values())
    return {
        "Their list: the run's main kind": f"{(first == second).sum()} of {len(main)}",
        "Baseline: always the commonest": f"{max(Counter(main).values())} of {len(main)}",
        "Kappa": interval(kappa),
        "Their list: any kind found in the run": f"{among} of {len(main)}",
        "Baseline: always the most widespread": f"{most_found} of {len(main)}",
    }


def against_its_own_list(theirs: Sequence[Sequence[str]], own: Sequence[str]) -> dict[str, str]:
    """Each run of the kind "other" is a group of one. The p-value is from shuffling the model's kinds."""
    main = [kinds[0] for kinds in theirs]
    groups = [f"{OTHER} {number}" if kind == OTHER else kind for number, kind in enumerate(own)]
    found = adjusted_rand_score(main, groups)
    rng = np.random.default_rng(0)
    by_chance = [adjusted_rand_score(main, rng.permutation(groups)) for _ in range(RESAMPLES // 10)]
    p_value = (1 + sum(each >= found - 1e-12 for each in by_chance)) / (1 + len(by_chance))
    return {
        "Its own list: kinds used, and runs left as other": f"{len(set(own) - {OTHER})}, {own.count(OTHER)}",
        "Adjusted Rand index with their main kinds": f"{found:.2f} (p = {p_value:.2f})",
    }


def measure(folder: Path, runs: Sequence[Trace], work: Path) -> dict[str, str] | None:
    """The figures of one set, or None while any of its requests has no answer."""
    labels = annotated(folder)
    runs = [run for run in runs if run.id in labels]
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        write_lines(project / "runs.jsonl", map(native_record, runs))
        if not (replies := step_replies(project, work, folder.name)):
            return None
        sweep(project, "--replies", str(replies.resolve()), "--out", "verdicts.jsonl")
        workspace = Workspace.at(project)
        with open_store(workspace.store_path) as store:
            bench = Bench.of(workspace, store)
            failed = [run for run in judged_runs(store, bench, ()) if run.outcome == "failed"]
            remarks = list(remarks_to_read(store, bench, (), {}).values())
    # The sets give the names of their kinds, and no definitions.
    their_list = {kind: f"{kind.replace('_', ' ').capitalize()}." for kinds in labels.values() for kind in kinds}
    given = sorted_into(their_list, failed, work / f"{folder.name}-given.txt")
    own_list = proposed(remarks, work / f"{folder.name}-propose.txt")
    own = sorted_into(own_list, failed, work / f"{folder.name}-own.txt") if own_list else None
    if not (given and own):
        return None
    theirs = [labels[run.entry.id] for run in failed]
    return {
        "Runs with an annotated error that the judge failed": f"{len(failed)} of {len(runs)}",
        "Kinds on the annotators' list": str(len(their_list)),
        **against_their_list(theirs, given),
        **against_its_own_list(theirs, own),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "work"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    retail, gaia = given.data / "agentrx_tau", given.data / "trail_gaia"
    first = measure(retail, load_traces(retail / "traces.jsonl.gz"), given.work)
    second = measure(gaia, held_out(load_traces(gaia / "traces.jsonl.gz")), given.work)
    if not (first and second):
        sys.exit("Have those files answered, and run this again.")
    rows = [[name, first[name], second[name]] for name in first]
    for cells in [["Figure", retail.name, gaia.name], ["---"] * 3, *rows]:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
