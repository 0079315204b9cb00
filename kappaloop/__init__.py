"""Find out whether an LLM judge of your AI agent can be trusted, and get one that can."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kappaloop.api.audit import audit, audit_table
    from kappaloop.api.calibrated_judge import CalibratedJudge
    from kappaloop.api.history import History, history
    from kappaloop.api.judges import define_judge
    from kappaloop.api.metrics import Metrics, measure
    from kappaloop.api.project import Project
    from kappaloop.core.errors import InputError, KappaloopError, ModelAccessError, PlatformError, UntrustedJudgeError
    from kappaloop.core.estimate import Estimate
    from kappaloop.core.threshold_rule import ThresholdRule
    from kappaloop.core.trace import Trace
    from kappaloop.core.verdict import Verdict
    from kappaloop.traces.formats.registry import register_format
    from kappaloop.traces.loading import iter_traces, load_traces
    from kappaloop.workflows.calibrate.options import PanelOptions
    from kappaloop.workflows.report.audit import Audit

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
    "PanelOptions",
    "PlatformError",
    "Project",
    "ThresholdRule",
    "Trace",
    "UntrustedJudgeError",
    "Verdict",
    "audit",
    "audit_table",
    "define_judge",
    "history",
    "iter_traces",
    "load_traces",
    "measure",
    "register_format",
]

# Names load on first use, so that `import kappaloop` and `--help` stay instant.
_HOMES = {
    "Audit": "workflows.report.audit",
    "CalibratedJudge": "api.calibrated_judge",
    "Estimate": "core.estimate",
    "History": "api.history",
    "InputError": "core.errors",
    "KappaloopError": "core.errors",
    "Metrics": "api.metrics",
    "ModelAccessError": "core.errors",
    "PanelOptions": "workflows.calibrate.options",
    "PlatformError": "core.errors",
    "Project": "api.project",
    "ThresholdRule": "core.threshold_rule",
    "Trace": "core.trace",
    "UntrustedJudgeError": "core.errors",
    "Verdict": "core.verdict",
    "audit": "api.audit",
    "audit_table": "api.audit",
    "define_judge": "api.judges",
    "history": "api.history",
    "iter_traces": "traces.loading",
    "load_traces": "traces.loading",
    "measure": "api.metrics",
    "register_format": "traces.formats.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kappaloop' has no attribute {name!r}")
    return getattr(import_module(f"kappaloop.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
