"""Playing the scripts of the workflows that init writes, as GitHub's runner would."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from tests.support.records import write

GATE, DAILY = (Path(f".github/workflows/kappaloop-{name}.yml") for name in ("gate", "daily"))
VARIABLES = {
    **{f"vars.KAPPALOOP_{name}": "set" for name in ("PIP_URL", "BUCKET", "AWS_ROLE", "AWS_REGION")},
    "vars.KAPPALOOP_LOGS": "s3://logs/a b;$(touch ran)/%Y/%m/%d/",
    "inputs.day": "2026-01-31",
}
# Stand-ins that note their calls. The messages are the AWS CLI's.
PROGRAMS = {
    "pip": 'echo "$2" >installed',
    "aws": """if [ "$1" = s3 ]; then cp "$4" "bucket/${5##*/}"
        elif [ -z "$S3_ERROR" ]; then cp bucket/store.db "$7"
        else echo "An error occurred ($S3_ERROR) when calling the GetObject operation" >&2; exit 254; fi""",
    "kappaloop": """(IFS='|'; echo "$*") >>calls
        env >"$1.env"
        echo "::error::From a trace" >&2
        case $1 in
        check) echo Summary >kappaloop-gate.md ;;
        dashboard) touch dashboard.html ;;
        *) sqlite3 .kappaloop/store.db "CREATE TABLE $1 (x)" ;;
        esac
        [ "$1" != "$FAILING" ] || exit 3""",
}


def steps_of(path):
    (job,) = yaml.safe_load(path.read_text())["jobs"].values()
    return [{**step, "env": job.get("env", {}) | step.get("env", {})} for step in job["steps"] if "run" in step]


def play(path, context=VARIABLES, **environment):
    """Run the scripts as a runner would. Returns the names of the steps that failed, and all that was printed."""
    for name, script in PROGRAMS.items():
        write(f"bin/{name}", f"#!/bin/bash\n{script}\n").chmod(0o755)
    Path("bucket").mkdir(exist_ok=True)
    environment |= {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary"}
    failed, printed, context, exported = [], "", dict(context), write("exported", "")

    def value(expression):
        first, _, default = expression.strip("${} ").partition(" || ")
        return context.get(first) or default.strip("'")

    def holds(term):
        if found := re.fullmatch(r"hashFiles\('(.*)'\) != ''", term):
            return any(Path().glob(found[1]))
        if found := re.fullmatch(r"(\S+) == '(.*)'", term):
            return context.get(found[1]) == found[2]
        return {"success()": not failed, "always()": True, "!cancelled()": True}[term]

    for step in steps_of(path):
        if all(map(holds, step.get("if", "success()").strip("${} ").split(" && "))):
            env = environment | {name: value(each) for name, each in step["env"].items()} | {"GITHUB_ENV": "exported"}
            env |= dict(line.split("=", 1) for line in exported.read_text().splitlines())
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", step["run"]], env=env, capture_output=True, text=True
            )
            context[f"steps.{step.get('id')}.outcome"] = "failure" if done.returncode else "success"
            failed += [step["name"]] * bool(done.returncode)
            printed += done.stdout + done.stderr
    return failed, printed
