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
