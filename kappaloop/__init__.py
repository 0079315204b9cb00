"""Find out whether an LLM judge of your AI agent can be trusted, and get one that can."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kappaloop.core.errors import InputError, KappaloopError, ModelAccessError, UntrustedJudgeError
    from kappaloop.core.estimate import Estimate
    from kappaloop.core.threshold_rule import ThresholdRule
    from kappaloop.core.trace import Trace
    from kappaloop.core.verdict import Verdict
    from kappaloop.report.audit import Audit, audit, audit_table
    from kappaloop.report.process_metrics import Metrics, measure
    from kappaloop.report.stored_history import History, history
    from kappaloop.traces.formats.registry import register_format
    from kappaloop.traces.loading import iter_traces, load_traces
    from kappaloop.workflows.calibrated_judge import CalibratedJudge

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "CalibratedJudge",
    "Estimate",
    "History",
    "InputError",
    "KappaloopError",
    "Metrics",
    "ModelAccessError",
    "ThresholdRule",
    "Trace",
    "UntrustedJudgeError",
    "Verdict",
    "audit",
    "audit_table",
    "history",
    "iter_traces",
    "load_traces",
    "measure",
    "register_format",
]

# Names load on first use, so that `import kappaloop` and `--help` stay instant.
_HOMES = {
    "Audit": "report.audit",
    "CalibratedJudge": "workflows.calibrated_judge",
    "Estimate": "core.estimate",
    "History": "report.stored_history",
    "InputError": "core.errors",
    "KappaloopError": "core.errors",
    "Metrics": "report.process_metrics",
    "ModelAccessError": "core.errors",
    "ThresholdRule": "core.threshold_rule",
    "Trace": "core.trace",
    "UntrustedJudgeError": "core.errors",
    "Verdict": "core.verdict",
    "audit": "report.audit",
    "audit_table": "report.audit",
    "history": "report.stored_history",
    "iter_traces": "traces.loading",
    "load_traces": "traces.loading",
    "measure": "report.process_metrics",
    "register_format": "traces.formats.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kappaloop' has no attribute {name!r}")
    return getattr(import_module(f"kappaloop.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
