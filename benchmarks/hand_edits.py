"""How often is one of 20 edits of a judge trusted, when each has a true kappa of 0.595, just under the bar?

python benchmarks/hand_edits.py [TEAMS]

Each simulated team works through a real store and ledger. The verdicts and labels are made by construction.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from kappaloop import load_traces
from kappaloop.calibration.trust import decide
from kappaloop.core.judge import Judge
from kappaloop.core.label import Label
from kappaloop.core.rubric import Level, Rubric
from kappaloop.core.verdict import Verdict
from kappaloop.store.store import open_store
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.calibrate.run import assess_judges
from kappaloop.workflows.improve.versions import compare_versions
from kappaloop.workflows.workspace import Workspace

EDITS = 20
LABELS = 200
ACCURACY = 0.7975
RUBRIC = Rubric(question="Good?", levels=[Level(score=n, description="As it says.") for n in (0, 1)], pass_level=1)
JUDGES = [Judge(name="good", rubric=RUBRIC, template=f"Edit {number}", model="openai/judge") for number in range(EDITS)]


def fill(store, traces, rng):
    """The edits err independently, which gives luck the most room."""
    human = rng.random(LABELS) < 0.5
    store.put_traces(traces)
    store.put_judges(JUDGES)
    about = {"judge": "good", "annotator": "by-construction", "origin": "", "rubric_version": RUBRIC.version}
    store.put_answers(
        Label(trace_id=run.id, trace_hash=run.hash, scale=(0, 1), level=int(passed), **about)
        for run, passed in zip(traces, human, strict=True)
    )
    for judge in JUDGES:
        about = {"judge": "good", "model": judge.model, "fingerprint": judge.fingerprint, "status": "scored"}
        store.put_verdicts(
            Verdict(trace_id=run.id, trace_hash=run.hash, score=float(score), **about)
            for run, score in zip(traces, human == (rng.random(LABELS) < ACCURACY), strict=True)
        )


def one_team(store_path, traces, rng):
    """Read `versions`, and calibrate the edits from the best down. Returns each one's assessment, in that order."""
    workspace = Workspace.at(store_path.parent, store=store_path)
    with open_store(store_path, create=True) as store:
        fill(store, traces, rng)
        listed = compare_versions(workspace, "good", None, None).versions
        order = [judge for judge, _ in sorted(listed, key=lambda each: -each[1].evidence.kappa.value)]
        return assess_judges(workspace, store, order, AuditOptions())


def main():
    teams = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    messages = [{"role": "assistant", "content": "Done."}]
    records = [
        {"id": f"t{n}", "messages": [{"role": "user", "content": f"Task {n}"}, *messages]} for n in range(LABELS)
    ]
    traces = load_traces(records)
    rng = np.random.default_rng(0)
    best = some = without_stricter_tests = 0
    for team in range(1, teams + 1):
        with tempfile.TemporaryDirectory() as folder:
            tested = one_team(Path(folder, "store.db"), traces, rng)
        best += tested[0].decision.trust == "trusted"
        some += any(each.decision.trust == "trusted" for each in tested)
        without_stricter_tests += any(decide(replace(each.evidence, attempt=1)).trust == "trusted" for each in tested)
        print(f"{team} teams: {best=}, {some=}, {without_stricter_tests=}", flush=True)


if __name__ == "__main__":
    main()
