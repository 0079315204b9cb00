"""Agent versions on shared tasks, and a judge that can compare them and no more. Labels are known by construction."""

import re
from pathlib import Path

from tests.support.model_server import score
from tests.support.records import record, write, write_records

FILE = Path("calibration/plan_quality.json")


def version(name, *, good=124, missed=12, caught=42, fooled=22):
    """Runs whose id ends in what the judge says, and then in what people would say."""
    kinds = ["55"] * good + ["52"] * fooled + ["25"] * missed + ["22"] * caught
    return [record(f"{name}-{at}-{kind}", agent_version=name, group=f"task{at}") for at, kind in enumerate(kinds)]


def judge(request):
    return score(int(re.search(r"-(\d)\d\.", request.prompt)[1]))


def label(cli, ids, *options):
    rows = "".join(f"{name},plan_quality,by-construction,{name[-1]}\n" for name in ids)
    write("labels.csv", f"trace_id,judge,annotator,score\n{rows}")
    return cli("labels import labels.csv --json", *options).json


def calibrate(cli, server, records, *, sample=""):
    """Sweep the runs, and label them all, or the sample that these options draw."""
    server.answer = judge
    write("kappaloop.yaml", f"api_base: {server.url}\n")
    write_records(records, "old.jsonl")
    cli("sweep old.jsonl --judge plan_quality --model openai/judge")
    label(cli, cli("sample --json", sample).json["trace_ids"] if sample else [each["id"] for each in records])
    return cli("calibrate --json").json["judges"][0]


def confirm(cli, name, file="new.jsonl", size=40):
    cli(f"sweep {file} --calibration calibration")
    ids = cli(f"sample --agent-version {name} --size {size} --json").json["trace_ids"]
    label(cli, ids)
    return ids
