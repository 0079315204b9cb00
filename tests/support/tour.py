"""Every command that needs no Label Studio, run in turn on the example set with scripted judges."""

import json
import zlib

from kappaloop.examples.example_set import example_runs
from tests.support.model_server import filled, says
from tests.support.oracle import oracle
from tests.support.records import write, write_records

# Twice a prime, so that no share ends in an exact 5, which processors round differently.
RUNS = 122
# The share of prompts on which each scripted model ignores the run and gives an arbitrary answer.
CARELESSNESS = {"careful": 0.04, "careless": 0.45, "hasty": 0.45}
COHERENCE = "--judge reasoning_coherence"
TABLE = "--table scores.csv --human first --human second --score small --score large --pass-at 3"

# Each command with the code that it exits with.
COMMANDS = {
    "init started --workflows": 0,
    "traces runs.jsonl --list --limit 3": 0,
    "traces runs.jsonl --show 2 --judge plan_adherence": 0,
    "metrics runs.jsonl --out metrics.html": 0,
    "sweep runs.jsonl --model openai/careful --dry-run": 0,
    f"sweep runs.jsonl {COHERENCE} --model openai/careful --swap": 0,
    f"sweep runs.jsonl {COHERENCE} --model openai/careless --model openai/hasty": 0,
    "sweep runs.jsonl --judge argument_correctness --judge plan_quality --model openai/careful --limit 30": 0,
    "cost": 0,
    "labels import labels.csv": 0,
    f"compare {COHERENCE} --model openai/careful --baseline v1 --candidate v2 --limit 10": 0,
    f"probe {COHERENCE} --model openai/careful --limit 10": 0,
    f"calibrate {COHERENCE} --model openai/careless --model openai/hasty --human-budget 0.2": 0,
    "queue --out queue.csv": 0,
    "calibrate --model openai/careful --slice domain": 0,
    "calibrate --model openai/careful --slice domain --verbose": 0,
    f"report {COHERENCE} --disagreements 1": 0,
    "report --judge plan_quality --out report.md": 0,
    f"calibrate {TABLE} --max-false-pass 0.3": 0,
    "agreement scores.csv --rater first --rater second": 0,
    "swap --table scores.csv --original winner --swapped swapped_winner --gold right": 0,
    f"improve {COHERENCE} --model openai/careless --examples 2": 0,
    f"versions {COHERENCE}": 0,
    "sweep runs.jsonl --calibration calibration/reasoning_coherence.json": 0,
    "check runs.jsonl --calibration calibration/reasoning_coherence.json --min-pass-rate 0.3 --max loop_rate=0"
    " --summary gate.md --junit gate.xml": 1,
    "check runs.jsonl --calibration calibration/reasoning_coherence.json --baseline v1": 3,
    "sample --size 12": 0,
    "labels export sheet.csv": 0,
    "labels status": 0,
    "history --metric judge.reasoning_coherence --metric success --recent 2": 0,
    "drift --metric success --window 10": 3,
    "drift --table series.csv --value score --time step": 0,
    f"drift {COHERENCE}": 0,
    "monitor --since 2026-01-01 --now 2026-01-04": 0,
    "incidents annotate 1 --cause 'A slow tool.'": 0,
    "incidents list": 0,
    "dashboard --now 2026-01-04": 0,
    "incidents resolve 1": 0,
    "incidents summary": 0,
    "demo --model openai/careful --limit 8 --api-base SERVER": 0,
}


def take_tour(cli, server):
    """Run the commands with --json in the current folder, and give each one's outcome."""
    _write_inputs(server)
    server.answer = _scripted_judges()
    return {
        command: cli(command.replace("SERVER", server.url), "--json", expect=code) for command, code in COMMANDS.items()
    }


def _scripted_judges():
    right_answer = oracle()

    def answer(request):
        model = request.body["model"]
        luck = zlib.crc32(f"{model} {request.prompt}".encode())
        if luck % 1000 >= 1000 * CARELESSNESS[model]:
            return right_answer(request)
        return says(filled(request.schema, request.prompt, lambda options: options[luck // 1000 % len(options)]))

    return answer


def _write_inputs(server):
    runs = example_runs()[:RUNS]
    write_records(
        run.record | {"agent_version": f"v{1 + number % 2}", "group": f"g{number // 2}", "success": number % 5 > 0}
        for number, run in enumerate(runs)
    )
    labels = [f"{run.record['id']},{name},by-construction,{x}\n" for run in runs for name, x in run.labels.items()]
    write("labels.csv", "trace_id,judge,annotator,score\n" + "".join(labels))

    rows = ["first,second,small,large,winner,swapped_winner,right\n"]
    for number in range(90):
        level = 1 + number % 5
        rows.append(
            f"{level},{min(5, level + (number % 7 == 0))},{1 + (number + number // 30) % 5},{level + number % 3 / 2},"
            f"{'AB'[number % 2]},{'AB'[number % 2 * (number % 9 > 0)]},A\n"
        )
    write("scores.csv", "".join(rows))
    write("series.csv", "step,score\n" + "".join(f"{step},{step * 7 % 10 - step // 200 * 3}\n" for step in range(300)))

    prices = {f"openai/{model}": {"input": 1 / share, "output": 2 / share} for model, share in CARELESSNESS.items()}
    write("kappaloop.yaml", json.dumps({"api_base": server.url, "prices": prices}))
    rules = [
        {"name": "success", "type": "threshold", "metric": "success", "min": 0.95},
        {"name": "judge", "type": "drift", "judge": "reasoning_coherence"},
    ]
    objective = {"name": "no errors", "indicator": "error_rate", "target": 0, "share": 0.9, "window": "30d"}
    write("monitor.yaml", json.dumps({"rules": rules, "objectives": [objective]}))
