"""MLflow's traces: OpenTelemetry spans under a header."""

from kappaloop.traces.formats.base import Format
from kappaloop.traces.values import Json, mapping


def _recognises(record: Json) -> bool:
    return "info" in record and "spans" in mapping(record.get("data"))


MLFLOW = Format(("mlflow",), _recognises, lambda record: record["data"]["spans"])
