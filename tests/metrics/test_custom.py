from functools import partial
from runpy import run_path

import pytest

from kappaloop import InputError
from kappaloop.metrics.custom import own_metric
from tests.support.records import write, write_records
from tests.support.runs import configure, measured, row, run

SOURCE = """
LIMITS = {{"words": {}}}
OTHER = {}
def helper(text): return len(text) < LIMITS["words"]
def mine(trace, scale=1): return scale * all(helper(step.text) for step in trace.steps)
"""


def test_the_version_follows_what_the_function_uses():
    def version(limit, other, **bound):
        function = run_path(write("mine.py", SOURCE.format(limit, other)))["mine"]
        return own_metric("mine", partial(function, **bound) if bound else function).definition.version

    assert version(1, 1) == version(1, 2)
    assert len({version(1, 1), version(2, 1), version(1, 1, scale=2), version(1, 1, scale=3)}) == 4


def test_what_it_prints_stays_out_of_the_json(cli):
    write("loud.py", "print('importing')\ndef loud(trace):\n    print('measuring')\n    return 1\n")
    configure(metrics={"custom": {"loud": "loud:loud"}})
    assert cli("metrics --json", write_records([run()])).json["summary"]["loud"]["value"] == 1


@pytest.mark.parametrize("module", ["twin", "twins.twin"])
def test_a_second_project_never_gets_the_function_of_the_first(module):
    for folder, value in (("first", 1), ("second", 2)):
        write(f"{folder}/{module.replace('.', '/')}.py", f"def mine(trace):\n    return {value}\n")
        write(f"{folder}/kappaloop.yaml", f"metrics:\n  custom:\n    mine: {module}:mine\n")
    assert [row(run(), folder="first")["mine"] for _ in range(2)] == [1, 1]
    with pytest.raises(InputError, match=r"already imported from .*first.*twin.py, not .*second.*twin.py"):
        row(run(), folder="second")


def test_an_installed_copy_of_the_projects_module_is_no_clash(monkeypatch):
    write("copied.py", "def mine(trace):\n    return 1\n")
    monkeypatch.syspath_prepend(write("installed/copied.py", "def mine(trace):\n    return 2\n").parent)
    configure(metrics={"custom": {"mine": "copied:mine"}})
    assert [row(run())["mine"] for _ in range(2)] == [2, 2]


@pytest.mark.parametrize("value", [10**400, 1e308, float("nan"), "1"], ids=["int", "float", "nan", "text"])
def test_a_value_that_cannot_be_added_up_is_a_failure(value):
    assert measured(run(), custom={"mine": lambda trace: value}).report.failures


@pytest.mark.parametrize("name", ["finish_reasons", "corrected_pass_rates", "topic_recall", "judge.safety"])
def test_a_name_that_is_in_use_is_refused(name):
    with pytest.raises(InputError, match="another"):
        row(run(), custom={name: len})


def test_one_function_needs_no_list():
    def one(trace):
        return 1

    assert row(run(), custom=one)["one"] == 1
