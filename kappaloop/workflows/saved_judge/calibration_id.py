"""The id that ties the monitor's findings about a judge to one calibration of it.

The id is stored, so it must not depend on how the code names or extends its classes.
"""

from dataclasses import is_dataclass

from kappaloop.core.digest import digest
from kappaloop.core.evidence import Evidence

# Stores from before `calibration_id` hold a hash of repr(evidence). To recompute it, this lists the classes and fields
# as they were then, under the field that held each. It describes stored data, so it never changes.
_OLD_ESTIMATE = ("Estimate", "value low high n method note undefined")
_OLD_CLASSES = {
    "evidence": (
        "Evidence",
        "n human_passes human_fails threshold threshold_fitted kappa kappa_in_sample kappa_at_pass_level "
        "weighted_kappa confusion tpr tnr error_rates pass_rate raw_pass_rate position_bias human_baseline "
        "threshold_choice pairwise_bias pairwise_kappa probes self_preference",
    ),
    "confusion": ("Confusion", "true_pass false_pass false_fail true_fail"),
    "error_rates": ("ErrorRates", "tpr tnr"),
    "position_bias": ("PositionBias", "n shift higher lower p_value p_adjusted flip_rate noise_flip_rate"),
    "human_baseline": ("HumanBaseline", "n human_human judge_human difference"),
    "threshold_choice": (
        "ThresholdChoice",
        "kind rule statement best_kappa_threshold tpr_given_up cost cost_at_best_kappa shortfall",
    ),
    "rule": ("ThresholdRule", "false_pass_cost false_fail_cost max_false_pass"),
    "shortfall": ("Shortfall", "reason next_step more_labels hopeless"),
    "pairwise_bias": (
        "PairwiseBias",
        "n incomplete consistency first_both second_both double_ties first_slot_preference p_value accuracy "
        "gold_pairs p_adjusted",
    ),
    "probes": ("ProbeResult", "name n units effect changed negligible flip_rate p_value p_adjusted left_out"),
    "left_out": ("LeftOut", "not_applicable shortened errors"),
    "self_preference": ("SelfPreference", "own_labels other_labels effect p_value p_adjusted"),
}


def calibration_id(evidence: Evidence) -> str:
    """Hash the main figures of a calibration. New labels or a new threshold give a new id."""
    counts = evidence.confusion
    estimates = (evidence.kappa, evidence.tpr, evidence.tnr, evidence.pass_rate)
    return digest(
        [
            [evidence.human_passes, evidence.human_fails, evidence.threshold, evidence.raw_pass_rate],
            counts and [counts.true_pass, counts.false_pass, counts.false_fail, counts.true_fail],
            [[estimate.value, estimate.low, estimate.high] for estimate in estimates],
        ]
    )


def is_id_of(stored_id: str, evidence: Evidence) -> bool:
    """Whether a stored id, of today's kind or the earlier one, stands for this calibration."""
    return stored_id == calibration_id(evidence) or stored_id == digest(_old_repr(evidence, "evidence"))


def _old_repr(value: object, field: str) -> str:
    """Rebuild the text that `repr(value)` gave when the old ids were stored. `field` is the field that holds it."""
    if isinstance(value, tuple):
        items = [_old_repr(item, field) for item in value]
        return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
    if not is_dataclass(value):
        return repr(value)
    class_name, names = _OLD_CLASSES.get(field, _OLD_ESTIMATE)
    fields = [f"{name}={_old_repr(getattr(value, name), name)}" for name in names.split()]
    return f"{class_name}({', '.join(fields)})"
