"""What is particular to MLflow."""

import pytest

from kappaloop import PlatformError, load_traces
from tests.support.platforms import Run

PLATFORM = "mlflow"


def test_an_experiment_is_found_by_its_id_too(host, address):
    ids = host.record(Run("A1"))
    assert [trace.id for trace in load_traces(f"mlflow://{host.experiment}")] == ids


def test_an_unknown_experiment_is_answered_with_the_known_ones(host, address):
    with pytest.raises(PlatformError, match=f"nothing of that name.*{host.name}"):
        load_traces("mlflow://suport")


def test_with_no_server_named_no_store_is_made(address, monkeypatch, cli, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert "set MLFLOW_TRACKING_URI" in cli("traces mlflow://support", expect=2).err
    assert list(tmp_path.iterdir()) == []


def test_a_running_trace_is_counted(host, on_platform):
    host.record(Run("A1"), Run("A2", is_running=True))
    assert "left for the next pull: 1." in " ".join(on_platform("traces").json["notes"])
