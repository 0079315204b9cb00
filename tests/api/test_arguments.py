import inspect
import re

import numpy as np
import pandas as pd
import pytest

import kappaloop
from kappaloop import InputError, PanelOptions, Project, ThresholdRule, audit_table, define_judge, load_traces
from kappaloop.core.python_words import _KEYWORDS, _METHODS, in_python_words
from tests.support.chats import MODEL, chats
from tests.support.surface import flags

TABLE = pd.DataFrame({"human": [0, 1] * 20, "a": [0.2, 0.9] * 20, "b": [1, 5, 5, 1] * 10})
METHODS = [name for name, _ in inspect.getmembers(Project, inspect.isfunction) if not name.startswith("_")]
FUNCTIONS = [name for name in kappaloop.__all__ if name.islower()] + ["Project", "ThresholdRule", "PanelOptions"]


def callable_named(name):
    return getattr(Project(), name) if name in METHODS else getattr(kappaloop, name)


@pytest.mark.parametrize("name", [*METHODS, *FUNCTIONS])
def test_no_argument_of_the_wrong_kind_gets_past_as_another_error(name):
    function = callable_named(name)
    parameters = inspect.signature(function).parameters.values()
    with pytest.raises(InputError, match="there is no argument 'nonsense'"):
        function(nonsense=1)
    usable = {"labels": "a.csv", "read": dict, "pass_at": 1}
    required = {
        each.name: usable.get(each.name, "text")
        for each in parameters
        if each.default is each.empty and each.kind is not each.VAR_POSITIONAL
    }
    for each in parameters:
        if each.kind is not each.VAR_POSITIONAL and not each.name.endswith("traces"):
            with pytest.raises(InputError, match=f"`{each.name}` should be"):
                function(**{**required, each.name: object()})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Project().sweep(chats(1), model=MODEL), "there is no argument 'model'. Did you mean 'models'?"),
        (lambda: Project().sweep(chats(1), ["plan_quality"]), "Pass traces, and any other argument by name."),
        (lambda: Project().sweep(), "Project.sweep(): missing a required argument: 'traces'"),
        (lambda: Project().sweep(chats(1)), 'No model is named. Pass models="provider/name"'),
        (lambda: Project().sweep(None, models=MODEL), "expected a path, a dict, a list or a DataFrame, not None"),
        (lambda: Project().sweep([], models=MODEL), "`traces` is empty"),
        (lambda: Project().sweep(chats(1), repeats=0), "`repeats` should be greater than or equal to 1, not 0."),
        (
            lambda: Project().sweep(chats(1), models=[MODEL, 3]),
            "`models` should be a string or a list of them. Found 3.",
        ),
        (lambda: Project().sweep(chats(1), models=MODEL, prices={"x": {"input": 1, "output": 1}}), "not in use here"),
        (lambda: Project().check(chats(1), min_pass_rate=80), "should be less than or equal to 1, not 80."),
        (lambda: Project().check(chats(1), min_pass_rate=float("nan")), "should be a finite number"),
        (lambda: Project().check(chats(1)), 'Give min_pass_rate, at_least={"NAME": X}'),
        (lambda: Project().import_labels([{"score": 1}]), "should be a DataFrame or a string or a path. Found a list."),
        (lambda: Project().calibrate(), "project.sweep()"),
        (lambda: Project(__file__), "is a file"),
        (lambda: define_judge("polite"), "missing a required argument: 'question'"),
        (lambda: load_traces(chats(1), limit=-1), "`limit` should be greater than or equal to 0"),
        (lambda: audit_table(TABLE, human="human", scores="c", pass_at=1), "The DataFrame has no column 'c'"),
        (lambda: ThresholdRule(max_false_pass="low"), "ThresholdRule(): `max_false_pass` should be a number."),
        (lambda: ThresholdRule(false_pass_cost=5), "Give both false_pass_cost and false_fail_cost"),
        (lambda: Project(api_key="sk-1"), "Keys come from the environment"),
        (lambda: Project().sweep(chats(1), api_base="http://127.0.0.1"), "Project(...) takes it."),
        (lambda: load_traces("Always greet. " * 30), "is text, where a path was expected"),
        (lambda: define_judge("polite", "Polite?")([]), "Pass it to project.sweep()"),
        (lambda: kappaloop.CalibratedJudge("polite.json"), "call CalibratedJudge.load(path)"),
        (lambda: PanelOptions(max_members=0), "`max_members` should be greater than or equal to 1"),
    ],
)
def test_a_wrong_argument_is_an_input_error_with_the_fix(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()


def test_values_from_numpy_and_pandas_are_taken_as_they_come():
    plain = audit_table(TABLE, human="human", scores=["a", "b"], pass_at=1, seed=3)
    given = audit_table(
        TABLE,
        human={"human"},
        scores=TABLE.columns[1:],
        pass_at=np.int64(1),
        seed=np.int64(3),
        panel=np.False_,
        slices=None,
    )
    pd.testing.assert_frame_equal(given.judges, plain.judges)


def test_a_frame_gives_the_same_audit_as_its_file(public_data):
    path = public_data / "summeval" / "coherence.csv"
    columns = {"human": ["human:e0", "human:e1"], "scores": "llm:gpt-4o", "pass_at": 4, "group": "group"}
    from_frame = audit_table(pd.read_csv(path, index_col="group"), **columns)
    pd.testing.assert_frame_equal(from_frame.judges, audit_table(path, **columns).judges)
    assert from_frame.judges["n"].tolist() == [1600]


@pytest.mark.parametrize(
    ("advice", "in_python"),
    [
        ("Run `kappaloop sample --size 40`.", "Run `project.sample(size=40)`."),
        ("kappaloop labels push --adjudicate", "project.push_labels(adjudicate=True)"),
        ("sweep with --swap", "sweep with swap=True"),
        ("--price openai/x=INPUT,OUTPUT", 'prices={"openai/x": {"input": INPUT, "output": OUTPUT}}'),
        ("run kappaloop compare --trials on my--swap", "run kappaloop compare --trials on my--swap"),
    ],
)
def test_advice_names_methods_and_keywords(advice, in_python):
    assert in_python_words(advice) == in_python


def test_reworded_advice_names_only_what_exists():
    all_flags = " ".join(line for lines in flags().values() for line in lines)
    keywords = {name for each in (*METHODS, *FUNCTIONS) for name in inspect.signature(callable_named(each)).parameters}
    assert set(_METHODS.values()) <= set(METHODS)
    for flag, keyword in _KEYWORDS.items():
        assert f"--{flag}" in all_flags
        assert keyword.partition("=")[0].strip("`") in {*keywords, *METHODS, *FUNCTIONS}
