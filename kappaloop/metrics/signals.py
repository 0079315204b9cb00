"""The process metrics that a panel may use.

They rest only on what a judge can see, under the default settings, so that a calibration file needs no project.
Amounts such as steps and tokens are left out, or a panel would learn to judge by length.
"""

from contextlib import suppress

from kappaloop.core.measurement import Value
from kappaloop.core.trace import Trace
from kappaloop.metrics.catalogue import METRICS
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import Context, RunFacts
from kappaloop.metrics.settings import MetricSettings

SIGNALS = ("loop_rate", "near_repeat_rate", "error_rate", "argument_validity", "tool_f1")
_CONTEXT = Context(settings=MetricSettings(), plan_in=lambda step: "", price_of=lambda model: None)


def signals_of(trace: Trace) -> dict[str, float]:
    run = RunFacts(trace, _CONTEXT)
    found = {}
    for metric in (each for each in METRICS if each.name in SIGNALS):
        with suppress(MissingError):
            value = metric.compute(run)
            found[metric.name] = value.total / value.over if isinstance(value, Value) else float(value)
    return found
