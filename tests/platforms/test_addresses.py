"""Addresses of platforms, with no server."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from kappaloop.platforms.address import Address
from kappaloop.platforms.base import WAITS_IF_LIMITED, Refusal


def test_an_address_names_a_project_a_period_and_a_limit():
    address = Address.parse("MLflow:///Users/team/support%3F?since=2026-01-31T09:00+02:00&until=2h&limit=50")
    assert (address.scheme, address.name, address.limit) == ("mlflow", "/Users/team/support?", 50)
    assert address.period.since == datetime(2026, 1, 31, 7, tzinfo=UTC)
    assert abs(datetime.now(UTC) - address.period.until - timedelta(hours=2)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("address", "says"),
    [
        ("phoenix://", "Write phoenix://PROJECT"),
        ("langfuse://user:secret@host", "Write langfuse://."),
        ("mlflow://a?snice=1d", "Did you mean 'since'?"),
        ("mlflow://a?since=yesterday", "an age such as 36h"),
        ("mlflow://a?since=1d&until=2d", "must come after"),
        ("mlflow://a&limit=5", "Start the options with ?"),
        ("mlflow://a?limit=0", "whole number"),
        ("mlflow://a?limit=1&limit=2", "twice"),
    ],
)
def test_a_bad_address_says_how_to_write_it(cli, address, says):
    error = cli("traces", repr(address), expect=2).err
    assert says in error
    assert "secret" not in error


@pytest.mark.parametrize(
    ("server", "says"),
    [
        ("127.0.0.1:5000", "with http://"),
        ("http://127.0.0.1:5000/#/experiments/1", "Remove the #"),
        ("sqlite:///misspelt.db", "no such file"),
    ],
)
def test_a_mistaken_mlflow_server_is_refused_and_no_store_is_made(cli, monkeypatch, tmp_path, server, says):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    assert says in cli("traces mlflow://support", expect=2).err
    assert list(tmp_path.iterdir()) == []


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "kappaloop.platforms.mlflow", raising=False)
    monkeypatch.setitem(sys.modules, "mlflow", None)
    (line,) = cli("traces mlflow://support", expect=2).err.splitlines()
    assert "pip install '.[mlflow]'" in line


@pytest.mark.parametrize(
    ("arguments", "says"),
    [("runs.jsonl", "needs traces from a platform"), ("mlflow://support --dry-run", "obtains no verdict")],
)
def test_write_back_is_refused_before_anything_is_spent(cli, arguments, says):
    assert says in cli("sweep --model openai/judge --write-back", arguments, expect=2).err


def test_a_rate_limit_is_waited_for_as_long_as_the_server_says():
    assert Refusal(429, "12").waits[0] == 12
    assert Refusal(429, "Thu, 31 Dec 2026 09:00:00 GMT").waits == WAITS_IF_LIMITED
    assert Refusal(400).waits == ()
