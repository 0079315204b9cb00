"""What a judge may be used for today. Every command and page reads that from a Standing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from kappaloop.core.evidence import COMPARE_BAR, Decision, Evidence, Trust, Use

Status = Trust | Literal["edited", "changed", "uncalibrated"]


@dataclass(frozen=True, kw_only=True)
class Standing:
    """A judge's uses, each with its promise in plain words, and the one next step that would add most.

    `status` is calibration's decision on trust, unless something has overtaken it. `reason` explains the status.
    """

    status: Status
    reason: str
    next_step: str
    promises: Mapping[Use, str] = field(default_factory=dict)

    @classmethod
    def of(cls, decision: Decision, evidence: Evidence, *, is_edited: bool = False, has_changed: bool = False) -> Self:
        """The standing of a calibrated judge. An edit to its file, or a change in its model, ends every use."""
        if has_changed:
            return cls(
                status="changed",
                reason="The monitor found that its model has changed.",
                next_step="Name a fixed version of the model, sweep and calibrate again.",
            )
        if is_edited:
            return cls(
                status="edited",
                reason="Its file was edited after calibration, so its evidence no longer applies.",
                next_step="Restore the file, or run `kappaloop calibrate` again.",
            )
        granted = {*decision.uses, *(("compare", "decide") if decision.trust == "trusted" else ())}
        return cls(
            status=decision.trust,
            reason=decision.reason,
            next_step=decision.next_step,
            promises={use: _promise(use, decision, evidence) for use in get_args(Use) if use in granted},
        )

    @property
    def uses(self) -> list[Use]:
        return list(self.promises)

    @property
    def decides_runs(self) -> bool:
        """Whether its verdict on a single run may be acted on."""
        return "decide" in self.promises or "decide_when_sure" in self.promises

    @property
    def word(self) -> str:
        """The standing in a word or two, for a badge or a cell: its greatest use, or else its status."""
        if self.status == "trusted" or not self.promises:
            return self.status.replace("_", " ")
        return "decides when sure" if self.decides_runs else "compare only"

    @property
    def tone(self) -> str:
        """The class that colours it on a page."""
        return "usable" if self.promises and self.status != "trusted" else self.status

    def as_json(self) -> dict[str, Any]:
        return {
            "standing": self.status,
            "uses": self.uses,
            "promises": dict(self.promises),
            "next_step": self.next_step,
        }

    def why_not(self, use: Use, subject: str) -> str | None:
        """Why the judge called `subject` lacks this use and what to do about it, or None if it has the use."""
        if use in self.promises:
            return None
        if not self.promises:
            return f"{subject} is not trusted ({self.status}), and has no use. {self.reason} {self.next_step}"
        held = f"{subject} is good for {' and '.join(self.uses)}, but not for {use}."
        if use == "decide_when_sure":
            return f"{held} That takes a vote of two or three models: `kappaloop calibrate --share-right 0.85`."
        if use == "compare":
            return f"{held} Its passes follow people's too loosely. {self.next_step}"
        return f"{held} It is not trusted ({self.status}) to decide every run. {self.reason} {self.next_step}"


UNCALIBRATED = Standing(
    status="uncalibrated",
    reason="It is not calibrated.",
    next_step="Sweep and label, then run `kappaloop calibrate`.",
)


def _promise(use: Use, decision: Decision, evidence: Evidence) -> str:
    if use == "decide":
        return f"Its pass or fail on a single run agrees with people, with a kappa of at least {decision.kappa_bar:g}."
    if use == "decide_when_sure":
        return (
            f"Of the runs that it decides, at least {100 * (evidence.share_right or 0):g}% match people. "
            "It leaves the rest undecided."
        )
    promise = "It can give pass rates, gate a release and monitor"
    if (evidence.youden_floor or 0) < COMPARE_BAR:
        return f"{promise}, since it is trusted."
    return f"{promise}: it passes good runs at least {100 * COMPARE_BAR:g} points more often than bad ones."
