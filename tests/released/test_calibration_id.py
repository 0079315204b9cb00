"""The id under which the monitor stores that a judge's model has changed."""

import dataclasses
from pathlib import Path

import pytest

from kappaloop.workflows.saved_judge.calibration_id import calibration_id, is_id_of
from kappaloop.workflows.saved_judge.file import read_calibration

# What commit 865bae6 stored for each file.
STORED_IDS = {
    "format_1": "334750d89d293e7a3872013f18b3008a",
    "format_2": "6a45631a2cf3e6f82f824a2e76dabaaf",
    "format_3": "1f03b9d9b6d6bb54d09a7f943948b6b8",
}


def evidence_of(folder):
    return read_calibration(Path(__file__).with_name(folder) / "calibration.json").calibration.evidence


def refactored(value):
    """The same figures after every class has been renamed, has had its fields reordered, and has gained one."""
    if isinstance(value, tuple):
        return tuple(map(refactored, value))
    if not dataclasses.is_dataclass(value):
        return value
    fields = {field.name: refactored(getattr(value, field.name)) for field in reversed(dataclasses.fields(value))}
    return dataclasses.make_dataclass(f"New{type(value).__name__}", ["added", *fields])(added=1, **fields)


@pytest.mark.parametrize("folder", STORED_IDS)
def test_a_stored_id_survives_renamed_classes_and_added_fields(folder):
    evidence = evidence_of(folder)
    assert repr(refactored(evidence)) != repr(evidence)
    for stored_id in (STORED_IDS[folder], calibration_id(evidence)):
        assert is_id_of(stored_id, evidence)
        assert is_id_of(stored_id, refactored(evidence))


@pytest.mark.parametrize("change", [{"threshold": 3.5}, {"human_passes": 100}, {"raw_pass_rate": 0.123}])
def test_another_calibration_has_another_id(change):
    evidence = evidence_of("format_3")
    for stored_id in (STORED_IDS["format_3"], calibration_id(evidence)):
        assert not is_id_of(stored_id, dataclasses.replace(evidence, **change))


def test_todays_id_is_stored_and_so_must_not_change():
    assert calibration_id(evidence_of("format_3")) == "fa39d5ad7ee6e90c7e718935ff2321ce"
