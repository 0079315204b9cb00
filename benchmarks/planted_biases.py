"""How often is a judge with one planted bias flagged for it alone, and a clean judge flagged at all?

    python -m benchmarks.planted_biases [--clean-runs 200] [--biased-runs 20]

Run it from the repository's root. Each run sweeps, compares, probes and calibrates a scripted, noisy judge through
LiteLLM on loopback, with a seed of its own. The labels are known by construction. It measures the tests, and no model.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from kappaloop import load_traces
from kappaloop.display.progress import status_line
from kappaloop.workflows.bias.compare import compare
from kappaloop.workflows.bias.probe import probe
from kappaloop.workflows.bias.selection import JudgesAndTraces
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.calibrate.run import calibrate
from kappaloop.workflows.label.intake import import_labels
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.run import sweep
from kappaloop.workflows.workspace import Workspace
from tests.support.biased_judge import BiasedJudge, write_two_versions
from tests.support.model_server import ModelServer

TASKS, PROBED = 40, 40


def findings(server: ModelServer, bias: str | None, seed: int) -> list[str]:
    server.answer = BiasedJudge(bias, seed=seed)
    server.requests.clear()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_two_versions(TASKS, seed=seed)
        workspace, call_options = Workspace.at(Path()), CallOptions(api_base=server.url)
        judges = workspace.judges(["plan_adherence"], ["openai/judge"])
        sweep(workspace, load_traces("runs.jsonl"), Questions.of_judges(judges, swap=True), call_options)
        compare(workspace, JudgesAndTraces.choose(workspace), call_options)
        probe(workspace, JudgesAndTraces.choose(workspace), call_options, limit=PROBED, seed=seed)
        import_labels(workspace, Path("labels.csv"))
        return [
            finding.kind for finding in calibrate(workspace, AuditOptions(seed=seed)).assessments[0].decision.findings
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clean-runs", type=int, default=200)
    parser.add_argument("--biased-runs", type=int, default=20)
    given = parser.parse_args()
    print("| Planted bias | Runs | Flagged for it | Flagged for anything else |\n|---|---|---|---|")
    with ModelServer() as server, status_line() as on_status:
        for bias in ("first_slot", "length", "injection", "self_preference", None):
            runs, found = given.biased_runs if bias else given.clean_runs, []
            for seed in range(runs):
                on_status(f"{bias or 'none'}: run {seed + 1} of {runs}")
                found.append(findings(server, bias, seed))
            right, wrong = sum(bias in each for each in found), sum(bool(set(each) - {bias}) for each in found)
            print(f"| {bias or 'none'} | {runs} | {right if bias else ''} | {wrong} |", flush=True)


if __name__ == "__main__":
    main()
