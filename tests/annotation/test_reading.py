import json

import pytest

from kappaloop.annotation.reading import steps_of
from tests.support.records import trace

PADDING = "x" * 100


def shown(**options):
    call, result, _ = (passage.text for passage in steps_of(trace(**options)))
    return call, result


def test_a_result_that_is_json_in_a_string_is_indented():
    _, result = shown(output=json.dumps({"name": "Zoë", "seats": [1.5], "note": PADDING}))
    assert result == f'{{\n  "name": "Zoë",\n  "seats": [\n    1.5\n  ],\n  "note": "{PADDING}"\n}}'


@pytest.mark.parametrize(
    "start",
    ['{"a": 1, "a": 2', '{"a": 0.12345678901234567890123', '{"a": 1e999', "{'a': 1", "[" * 100_000],
    ids=["repeated key", "many digits", "huge", "not JSON", "deep"],
)
def test_a_result_that_indenting_would_alter_is_shown_as_it_is(start):
    text = f'{start}, "note": "{PADDING}"}}'
    assert shown(output=text)[1] == text


def test_code_in_an_argument_keeps_its_lines():
    call, _ = shown(arguments=[{"code": 'if a:\n    print("b")', "timeout": 5}])
    assert call == 'code:\n  if a:\n      print("b")\ntimeout:\n  5'
