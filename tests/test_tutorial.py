"""The tutorial's commands run as written. Scripts play the model and the people, so the figures measure nothing."""

import csv
import gzip
import json
import random
import re
from functools import cache
from pathlib import Path

import openpyxl
import pytest

from kappaloop import load_traces
from kappaloop.judges.definitions import Catalogue
from kappaloop.judges.job import Job
from tests.support.doc_examples import TUTORIAL, run_examples
from tests.support.model_server import score
from tests.support.records import REPOSITORY

JUDGE_ERROR_RATE = 0.05
FIRST_CHECK = "check v2.jsonl --baseline-file v1.jsonl"
LAST_CHECK = f"{FIRST_CHECK} --require-confirmed"


def fallible_judge(labels):
    """Answers with a run's label, but for one run in twenty."""

    @cache
    def scores_in(file):
        judge = Catalogue(Path()).judge("grounded", "openai/judge", defaults={}, overrides={})
        scores = {}
        for trace in load_traces(file):
            job = Job(judge, trace)
            part, transcript = next(job.transcripts())
            errs = random.Random(trace.id).random() < JUDGE_ERROR_RATE
            scores[job.prompt(transcript, part)[-1]["content"]] = int((labels[trace.id] == "pass") != errs)
        return scores

    def answer(request):
        found = (scores_in(file).get(request.prompt) for file in ("v1.jsonl", "v2.jsonl"))
        return score(next(each for each in found if each is not None))

    return answer


def fill_sheet(path, labels):
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.rows
    for row in rows:
        cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
        if cells["part"].value == "Question":
            cells["score"].value = labels[cells["trace_id"].value]
    book.save(path)


@pytest.fixture
def follow(cli, server, monkeypatch):
    """Run the page, and return what each command printed. `instead` may change a command, as a reader would."""

    def follow(labels, instead=lambda command: command):
        outcomes = {}

        def run(command):
            command = command.strip()
            outcomes[command] = cli(instead(command), expect=None if command.startswith("check") else 0)
            if command.startswith("labels export"):
                fill_sheet(command.split()[2], labels)

        run_examples(TUTORIAL, run, server, monkeypatch, answer=fallible_judge(labels))
        return outcomes

    return follow


def planted_labels():
    with (REPOSITORY / "datasets" / "tutorial-labels.csv").open(encoding="utf-8-sig") as file:
        return {row["trace_id"]: row["score"] for row in csv.DictReader(file)}


def test_the_commands_lead_to_a_confirmed_gate_that_passes_and_print_what_the_page_shows(follow, cli):
    outcomes = follow(planted_labels())
    assert outcomes[FIRST_CHECK].code == 0
    assert "v1-coding-018" in outcomes["runs --failed --limit 5"].out
    assert outcomes["sweep v2.jsonl --calibration calibration"].out.count("Model calls: 0,") == 1
    cli(LAST_CHECK, "--json").shows(result="pass", confirmed=True)

    shown = re.findall(r"^```text\n(.*?)^```", TUTORIAL.read_text(), flags=re.M | re.S)
    for excerpt, command in zip(shown, ["calibrate", FIRST_CHECK, LAST_CHECK], strict=True):
        printed = " ".join(outcomes[command].out.split())
        assert [line for line in excerpt.splitlines() if " ".join(line.split()) not in printed] == []


@pytest.mark.slow
def test_the_shipped_labels_stand_in_for_both_sheets(follow, cli):
    shipped = "import datasets/tutorial-labels.csv --skip-unknown"
    follow(planted_labels(), instead=lambda command: re.sub(r"import v\d.xlsx", shipped, command))
    cli(LAST_CHECK, "--json").shows(result="pass", confirmed=True)


@pytest.mark.slow
def test_the_commands_run_on_tau_bench_where_an_unchanged_agent_is_inconclusive(follow, cli, public_data):
    """Two trials of each task play each version, and a run's success plays its label."""
    with gzip.open(public_data / "tau_bench" / "traces.jsonl.gz", "rt") as file:
        runs = [json.loads(line) for line in file]
    labels = {}
    for version, trials in (("v1", "01"), ("v2", "23")):
        own = [run for run in runs if run["id"][-1] in trials]
        Path(f"{version}-logs.jsonl").write_text("".join(json.dumps(run) + "\n" for run in own))
        labels |= {f"{version}-{run['id']}": "pass" if run["success"] else "fail" for run in own}

    def with_own_logs(command):
        command = command.replace("datasets/example-runs.jsonl", "v1-logs.jsonl").replace("coding-018", "airline-0-0")
        return command.replace("datasets/example-runs-v2.jsonl", "v2-logs.jsonl")

    follow(labels, instead=with_own_logs)
    cli(LAST_CHECK, "--json", expect=3).shows(result="inconclusive", confirmed=True)
