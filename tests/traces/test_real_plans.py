"""The plan rules, and the hashes of runs, on public data.

Each run's `plan` field is removed, and a plan counts as recovered if its words overlap the true plan's by at least 0.7
(Jaccard). Who&When has no such field, so its true plan is the section under its own heading.
"""

import gzip
import json
import re

import pytest

from kappaloop import load_traces
from kappaloop.core.digest import digest

pytestmark = pytest.mark.filterwarnings("ignore:Traces with")

# Who&When has no field. Its two kinds of team put the plan under these words.
WHOWHEN_PLAN = re.compile(
    r"## Plan for solving the task\n(.*?)(?=\n## |\Z)|to follow as best as possible:(.*?)(?=\n\S+\.py:\d+: |\Z)", re.S
)


@pytest.fixture
def records(public_data):
    def records(name):
        with gzip.open(public_data / name / "traces.jsonl.gz", "rt", encoding="utf-8") as lines:
            return list(map(json.loads, lines))

    return records


def overlap(one, other):
    one, other = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
    return len(one & other) / len(one | other)


@pytest.mark.parametrize(
    ("name", "recovered", "runs"), [("agentrx", 44, 44), ("trail_gaia", 51, 52), ("whowhen", 72, 72)]
)
def test_rules_alone_recover_the_plan(records, name, recovered, runs):
    given = records(name)
    truths = [
        each.pop("plan", None) or "".join(WHOWHEN_PLAN.findall(each["messages"][1]["content"])[0]) for each in given
    ]
    found = [trace.plan.text if trace.plan else "" for trace in load_traces(given)]
    assert (sum(overlap(*pair) >= 0.7 for pair in zip(found, truths, strict=True)), len(found)) == (recovered, runs)


@pytest.mark.parametrize("name", ["apb_hotpotqa", "agentrx_tau", "tau_bench", "roscoe"])
def test_no_plan_is_found_where_there_is_none(records, name):
    assert [trace.id for trace in load_traces(records(name)) if trace.plan] == []


def test_each_new_plan_of_magentic_one_is_a_revision(records):
    traces = load_traces(records("agentrx"))
    for trace in traces:
        # One run gives the same new plan twice.
        replanned = {}
        for number, step in enumerate(trace.steps, start=1):
            if step.text.startswith("New plan:"):
                replanned.setdefault("".join(WHOWHEN_PLAN.findall(step.text)[0]).strip(), number)
        assert {plan.text: plan.step for plan in trace.revisions} == replanned, trace.id
    assert sum(bool(trace.revisions) for trace in traces) == 17


def test_agents_names_as_roles_give_the_same_steps(records):
    named = records("agentrx")[0]
    messages = [{"role": each.get("name", each["role"]), "content": each["content"]} for each in named["messages"]]
    with pytest.warns(UserWarning, match=r"unknown role.*'Orchestrator \(thought\)' in step 1"):
        (trace,) = load_traces(named | {"messages": messages})
    expected = load_traces(named)[0]
    assert [(s.role, s.text) for s in trace.steps] == [(s.role, s.text) for s in expected.steps]
    assert {"Orchestrator (thought)", "WebSurfer"} <= {step.agent for step in trace.steps}


# From the release that wrote store 0005.
@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("agentrx", "22a8e4ad5fb89e2c31f2bbabaef0c003"),
        ("agentrx_tau", "78f4ee5e7158d8a9e4142f9d115652a2"),
        ("apb_hotpotqa", "864cd4e9a30163b49267ce75837fe285"),
        ("planbench", "0990f9d85c54d6a76d48b02b073a6b03"),
        ("roscoe", "503c750c2b2a7872ae8138f8d6a7dd70"),
        ("tau_bench", "270b08ce8bf15047d2e28cd4c6a9ffe9"),
        ("trail_gaia", "2fae164ae22044fc3ed279128af623b8"),
    ],
)
def test_runs_that_were_read_rightly_keep_their_hashes(records, name, released):
    assert digest(sorted(trace.hash for trace in load_traces(records(name)))) == released


def test_the_sample_logs_that_were_read_rightly_keep_their_hashes(public_data):
    folder = public_data / "trace_formats"
    paths = [entry["path"] for entry in json.loads((folder / "MANIFEST.json").read_text())]
    hashes = [trace.hash for path in paths if "smolagents" not in path for trace in load_traces(folder / path)]
    assert digest(sorted(hashes)) == "be5323b22f276c46d3c7991235f418d5"
