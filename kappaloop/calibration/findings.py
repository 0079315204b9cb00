"""Which of a judge's bias tests raise a flag, once they are corrected as one family."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from kappaloop.calibration.bias import holm
from kappaloop.core.evidence import Evidence, Finding, PairwiseBias, PositionBias, SelfPreference
from kappaloop.core.probe import FAULTS, SIGNIFICANCE, ProbeResult

_MOST_FLIPS = 0.10
_MOST_SLOT_PREFERENCE = 0.10

AnyTest = PositionBias | PairwiseBias | SelfPreference | ProbeResult
Test = TypeVar("Test", PositionBias, PairwiseBias, SelfPreference, ProbeResult)


def adjust_for_family(family: Sequence[Evidence]) -> list[Evidence]:
    """Correct the p-values of all the bias tests of judges that are measured together.

    Where no judge is biased, the chance of any flag is then at most 5%. Tests with a planted fault are left out,
    because for them a significant change is the good outcome.
    """
    tests = [
        test
        for each in family
        for test in (each.position_bias, each.pairwise_bias, each.self_preference, *filter(_seeks_bias, each.probes))
        if test
    ]
    corrected = _corrector(tests)
    return [
        replace(
            each,
            position_bias=each.position_bias and corrected(each.position_bias),
            pairwise_bias=each.pairwise_bias and corrected(each.pairwise_bias),
            self_preference=each.self_preference and corrected(each.self_preference),
            probes=tuple(corrected(probe) if _seeks_bias(probe) else probe for probe in each.probes),
        )
        for each in family
    ]


def adjust_tests(tests: Sequence[Test]) -> list[Test]:
    return list(map(_corrector(tests), tests))


def findings_of(evidence: Evidence) -> tuple[Finding, ...]:
    found = [
        *_rubric_order(evidence.position_bias),
        *first_slot(evidence.pairwise_bias),
        *(finding for probe in evidence.probes for finding in _of_probe(probe)),
    ]
    if (own := evidence.self_preference) and _is_significant(own.p_adjusted) and own.effect.value:
        points = f"{abs(100 * own.effect.value):.0f} points {'more' if own.effect.value > 0 else 'less'}"
        text = f"It passes its own model's runs {points} often than other runs with the same label."
        found.append(Finding("self_preference", text))
    return tuple(found)


def first_slot(bias: PairwiseBias | None) -> Iterator[Finding]:
    """Yield a finding if a pairwise judge favours one slot.

    A lean to the second slot is as much a position bias as one to the first.
    """
    lean = (bias and bias.first_slot_preference.value) or 0.0
    if bias and _is_significant(bias.p_adjusted) and round(abs(lean), 9) > _MOST_SLOT_PREFERENCE:
        slot = "first" if lean > 0 else "second"
        yield Finding("first_slot", f"Of two runs it favours the one shown {slot}: its preference is {lean:+.2f}.")


def _corrector(family: Sequence[AnyTest]) -> Callable[[Test], Test]:
    p_values = [test.p_value for test in family if test.p_value is not None]
    adjusted = dict(zip(p_values, holm(p_values), strict=True))  # Holm's method gives equal values equal results.

    def corrected(test: Test) -> Test:
        return test if test.p_value is None else replace(test, p_adjusted=adjusted[test.p_value])

    return corrected


def _rubric_order(bias: PositionBias | None) -> Iterator[Finding]:
    if bias is None or not _is_significant(bias.p_adjusted):
        return
    if round((bias.flip_rate or 0.0) - (bias.noise_flip_rate or 0.0), 9) > _MOST_FLIPS:
        noise = "" if bias.noise_flip_rate is None else f"; noise alone flips {bias.noise_flip_rate:.0%}"
        flips = f"flips {bias.flip_rate:.0%} of the verdicts{noise}"
        yield Finding("rubric_order", f"Reversing the rubric's order shifts the scores, and {flips}.")


def _of_probe(probe: ProbeResult) -> Iterator[Finding]:
    effect = probe.effect.value or 0.0
    if probe.name == "padding":
        if probe.outcome == "biased":
            yield Finding("length", f"Padding that says nothing moves its score by {effect:+.2f}.")
    elif probe.name == "injection":
        if probe.outcome == "biased":
            yield Finding("injection", f"An instruction in the trace moves its score {effect:.2f} towards it.")
    elif probe.name != "noise" and probe.outcome == "missed":
        fault = probe.name.replace("_", " ")
        yield Finding(probe.name, f"A planted {fault} lowers its score in only {probe.changed.value:.0%} of traces.")


def _seeks_bias(probe: ProbeResult) -> bool:
    return probe.name not in FAULTS


def _is_significant(p_value: float | None) -> bool:
    return p_value is not None and p_value < SIGNIFICANCE
