"""The effect of altering traces, from each one's score with and without the alteration."""

import numpy as np

from kappaloop.calibration.bias import sign_test, votes
from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.posterior import draw, summarise
from kappaloop.core.arrays import Floats
from kappaloop.core.estimate import Estimate
from kappaloop.core.probe import FAULTS, ProbeResult, ProbeTrials

_NEGLIGIBLE_SHARE_OF_SCALE = 0.01
_LEVEL_SHARE_OF_SCALE = 0.25


def probe_result(probe: ProbeTrials, threshold: float | None, *, rng: np.random.Generator) -> ProbeResult:
    """Measure how far an alteration moved a judge's scores, and test whether that is more than noise.

    The sign test's null hypothesis is that an altered trace's score differs from its control's by repeat noise alone.
    """
    trials = probe.trials
    control, altered, aim = np.array([(t.control, t.altered, t.aim) for t in trials]).reshape(-1, 3).T
    design = Design.of(len(aim), groups=group_keys([trial.group for trial in trials]))
    changes = (altered - control) * aim
    negligible = _NEGLIGIBLE_SHARE_OF_SCALE * probe.span
    level = _LEVEL_SHARE_OF_SCALE * probe.span
    is_noise = probe.name == "noise"
    if design.independent_units < 2:
        why = "one trace or group gives no interval" if len(aim) else f"no trace could be used ({probe.left_out})"
        effect = changed = Estimate(n=len(aim), undefined=why)
    else:
        moved = (-changes if probe.name in FAULTS else np.abs(changes)) > negligible
        values, unseen = (np.abs(changes), (0.0, level)) if is_noise else (changes, (-level, level))
        effect = mean_of(values, unseen, design, rng=rng)
        changed = mean_of(moved.astype(float), (0.0, 1.0), design, rng=rng)
    p_value = None if is_noise or effect.value is None else sign_test(*votes(changes, design))
    can_flip = threshold is not None and len(aim) > 0
    return ProbeResult(
        name=probe.name,
        n=len(aim),
        units=design.independent_units,
        effect=effect,
        changed=changed,
        negligible=negligible,
        flip_rate=float(np.mean((control >= threshold) != (altered >= threshold))) if can_flip else None,
        p_value=p_value,
        p_adjusted=p_value,
        left_out=probe.left_out,
    )


def mean_of(values: Floats, unseen: tuple[float, float], design: Design, *, rng: np.random.Generator) -> Estimate:
    """A mean whose interval allows for one more item at each `unseen` value.

    Most changes are zero, and a t interval on a run of zeros would claim certainty.
    """
    distinct, cells = np.unique(values, return_inverse=True)
    support = np.append(distinct, unseen)
    prior = np.append(np.zeros(len(distinct)), (1.0, 1.0))
    draws = draw(lambda shares: shares @ support, cells, len(support), design, rng=rng, prior=prior)
    return summarise(np.average(values, weights=design.weights), draws, n=len(values), method="Dirichlet interval")
