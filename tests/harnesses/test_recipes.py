"""The recipes in docs/harnesses.md, run by the real libraries."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge
from tests.support.doc_examples import HARNESSES
from tests.support.environments import environment_with
from tests.support.model_server import says, score
from tests.support.records import REPOSITORY, write
from tests.support.study import scoring, write_study

pytestmark = pytest.mark.slow

LIBRARIES = ("inspect-ai>=0.3.299,<0.4", "pydantic-evals>=2.85,<3", "deepeval>=4.3,<5")
PROGRAMS = {"Inspect": "in_inspect", "pydantic-evals": "in_pydantic_evals", "DeepEval": "in_deepeval"}
OFFLINE = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "DO_NOT_TRACK": "1",
}
DECIDED = {"Handle a good claim.": 1, "Handle another good claim.": 1, "Handle a bad claim.": 0}
UNDECIDED = {"Handle an unplanned claim.": "not_applicable", "Handle a garbled claim.": "error"}


def code_under(heading):
    """The page's opening code, and that of one section."""
    opening, *sections = HARNESSES.read_text().split("\n## ")
    (section,) = (each for each in sections if each.startswith(f"{heading}\n"))
    return "\n".join(re.findall(r"^```python\n(.*?)^```", f"{opening}\n{section}", re.MULTILINE | re.DOTALL))


def by_task(request):
    return says("???") if "garbled claim" in request.prompt else score(2 if "bad claim" in request.prompt else 5)


def prompts_on_decided(server):
    return {request.prompt for request in server.requests if "garbled claim" not in request.prompt}


@pytest.fixture
def run_recipe(cli, server, sweep, tmp_path):
    levels = [5, 2] * 20
    write_study(levels, "plan_adherence")
    server.answer = scoring(levels)
    sweep("--judge plan_adherence")
    cli("labels import labels.csv")
    cli("calibrate")
    server.requests.clear()
    server.answer = by_task

    ours = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    python = environment_with("harnesses", *ours, *LIBRARIES)
    env = {
        **OFFLINE,
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(map(str, (REPOSITORY, Path(__file__).parent))),
        "OPENAI_API_KEY": "unused-key",
        "OPENAI_BASE_URL": server.url,
    }

    def run_recipe(harness, *sets):
        write("recipe.py", code_under(harness))
        command = [python, "-m", f"runs.{PROGRAMS[harness]}", json.dumps(sets)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stdout + done.stderr
        found = json.loads(Path("found.json").read_text())
        assert found["other_hosts"] == []
        return found["sets"]

    return run_recipe


def test_every_recipe_is_run():
    assert re.findall(r"^## (.*)", HARNESSES.read_text(), re.MULTILINE) == list(PROGRAMS)


@pytest.mark.parametrize("harness", PROGRAMS)
def test_the_judge_sees_the_whole_run_and_absence_is_neither_a_pass_nor_a_zero(run_recipe, server, harness):
    mixed, absent = run_recipe(harness, [*DECIDED, *UNDECIDED], list(UNDECIDED))

    assert (mixed["results"], mixed["average"]) == (DECIDED | dict.fromkeys(UNDECIDED), pytest.approx(2 / 3))
    assert (absent["results"], absent["average"]) == (dict.fromkeys(UNDECIDED), None)
    assert all(mixed["reasons"][task].endswith("See step 1.") for task in DECIDED)
    assert all(mixed["reasons"][task].startswith(status) for task, status in UNDECIDED.items())

    prompts = prompts_on_decided(server)
    parts = ("1. Read the claim", 'get_claim {"number":7}', "status open", "The claim is open.")
    assert len(prompts) == len(DECIDED)
    assert [part for part in parts for prompt in prompts if part not in prompt] == []

    if harness == "Inspect":  # A judge is calibrated on logs, so it must be asked the same of a live sample.
        server.requests.clear()
        CalibratedJudge.load("calibration/plan_adherence.json", api_base=server.url).sweep("logs")
        assert prompts_on_decided(server) == prompts
