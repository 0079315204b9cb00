"""Writing a calibration to calibration/, and holding a measurement against the file that is there."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from kappaloop.core.errors import InputError
from kappaloop.core.version_labels import is_confirmed
from kappaloop.monitoring.judge_drift import Watch
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.assessment import Assessment, Choice
from kappaloop.workflows.saved_judge.calibration_id import calibration_id
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER, Calibration, calibration_path, write_calibration
from kappaloop.workflows.saved_judge.rule import DecisionRule
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.workspace import Workspace

# What to do with a file that is there. "weigh" replaces it, unless the new result is the weaker.
Existing = Literal["weigh", "replace", "keep"]


def existing_rule(*, replace: bool, keep: bool, names_models: bool) -> Existing:
    """What the user's flags say about files that are there. Naming a model is a choice of what to ship."""
    if replace and keep:
        raise InputError("--replace overwrites the calibration files, and --keep does not. Give one of them.")
    if keep:
        return "keep"
    return "replace" if replace or names_models else "weigh"


def publish(workspace: Workspace, store: Store, choice: Choice, new: Calibration | None, existing: Existing) -> Choice:
    """Write the choice's calibration, or else add the store's fresh labels to the file that stays."""
    path = calibration_path(workspace.root, choice.name)
    saved = _saved(workspace, store, path)
    old = saved.calibration if saved else None
    if saved and old and (new is None or existing == "keep" or (existing == "weigh" and _is_weaker(choice, saved))):
        choice = _beside(choice, saved)
        if existing == "keep" and choice.in_file:
            choice = replace(choice, file_warning="")
        if new and _rests_on_the_same_labels(saved, new):
            old = old.with_versions_as_in(new)  # The labelled runs may have been given their version since.
        # Writing an edited file would give it a checksum that hides the edit.
        return choice if saved.is_edited or old == SavedJudge.load(path).calibration else _written(choice, path, old)
    if new is None:
        return choice
    if saved and old and not saved.is_edited:
        if existing != "replace" and _runs_alike(saved, new):
            new = new.with_fresh(old.version_labels)  # A teammate may have added labels that this store lacks.
        choice = replace(choice, file_warning=_what_is_lost(choice, saved, new))
    if saved and _finding_still_holds(saved, new):
        watch = store.monitor_records.all(Watch)[saved.fingerprint]
        watch.basis = calibration_id(new.evidence)
        store.monitor_records.put(watch)
        choice = _with_finding(choice, saved)
    return _written(replace(choice, saved_model=choice.lead.model), path, new)


def beside_its_file(workspace: Workspace, store: Store, choice: Choice) -> Choice:
    """Add what the choice's calibration file shows: that the judge's model has changed, or that the file differs."""
    saved = _saved(workspace, store, calibration_path(workspace.root, choice.name))
    return _beside(choice, saved) if saved else choice


def _beside(choice: Choice, saved: SavedJudge) -> Choice:
    """The file is what `check` and `load` go by. So where it holds more than was measured, it speaks for the judge."""
    assert saved.evidence is not None
    is_measured = any(_holds(saved, rival) for rival in choice.rivals)
    saved_model = saved.rule.variant if is_measured else f"{saved.rule.variant}, not as measured here"
    choice = replace(_with_finding(choice, saved), saved_model=saved_model)
    if _is_weaker(choice, saved):
        warning = (
            f"{_name(choice)} stays, as it rests on {saved.evidence.n:,} labels and the result here on only "
            f"{choice.lead.evidence.n:,}. To overwrite it, run `kappaloop calibrate --replace`."
        )
        if choice.lead.judged.notes_on_spent_labels:
            warning += f" For the version here: {choice.lead.standing.word}. {choice.lead.decision.reason}"
            warning += f" {choice.lead.decision.next_step}"
        return replace(choice, in_file=saved.standing, file_warning=warning)
    if saved.rule.panel and not any(rival.judged.panel for rival in choice.rivals):
        warning = f"{_name(choice)} holds a panel, which is not measured here. Pass the flags that made it."
        return replace(choice, in_file=saved.standing, file_warning=warning)
    return replace(choice, file_warning=_differs(choice, saved))


def _with_finding(choice: Choice, saved: SavedJudge) -> Choice:
    return choice.with_each(lambda each: replace(each, has_changed=saved.has_changed and _holds(saved, each)))


def _written(choice: Choice, path: Path, calibration: Calibration) -> Choice:
    write_calibration(path, calibration)
    samples = calibration.version_labels
    names = dict.fromkeys(sample.agent_version or "" for sample in samples)
    return replace(choice, file=str(path), confirmed=[name for name in names if is_confirmed(name, samples)])


def _saved(workspace: Workspace, store: Store, path: Path) -> SavedJudge | None:
    with suppress(InputError):  # An absent or broken file has nothing to keep, or to differ.
        return SavedJudge.load(path).as_known_to(workspace, store)
    return None


def _finding_still_holds(saved: SavedJudge, new: Calibration) -> bool:
    """Whether the monitor found that the model has changed, and the new file rests on the same labelled verdicts.

    Those are from before the change, so measuring them again shows nothing of the model as it is now.
    """
    return saved.has_changed and _rests_on_the_same_labels(saved, new)


def _rests_on_the_same_labels(saved: SavedJudge, new: Calibration) -> bool:
    assert saved.evidence is not None
    return _runs_alike(saved, new) and saved.evidence.confusion == new.evidence.confusion


def _runs_alike(saved: SavedJudge, new: Calibration) -> bool:
    return saved.rule == DecisionRule(new.members, new.evidence.threshold, new.panel)


def _is_weaker(choice: Choice, saved: SavedJudge) -> bool:
    """Whether a new result rests on fewer labels than the file, and neither adds a use nor speaks against the judge."""
    assert saved.calibration is not None
    old = saved.calibration
    new = choice.lead
    if saved.is_edited or new.evidence.n >= old.evidence.n:
        return False
    if new.judged.sample_version:
        # The labels were drawn to confirm a version, in a store that lacks the calibration's own.
        return not (new.decision.trust == "not_trusted" and old.decision.trust == "trusted")
    old_uses = replace(saved, has_changed=False).standing.uses
    return new.decision.trust == "needs_more_labels" and set(new.decision.uses) <= set(old_uses)


def _what_is_lost(choice: Choice, saved: SavedJudge, new: Calibration) -> str:
    assert saved.calibration is not None
    losses = []
    if saved.rule.panel and not new.panel:
        has_tried = any(rival.judged.panel for rival in choice.rivals) or choice.lack
        flags = "--panel, --share-right, --human-budget or --target-kappa"
        advice = "" if has_tried else f" To keep a panel, pass {flags} as before."
        losses.append(f"{_name(choice)} held a panel, and now holds one judge.{advice}")
    if uses := [use for use in saved.standing.uses if use not in new.decision.uses]:
        losses.append(f"{_name(choice)} is no longer good for {', '.join(uses)}.")
    was, now = ({s.agent_version for s in side.version_labels if s.is_fresh} for side in (saved.calibration, new))
    if versions := ", ".join(sorted(filter(None, was - now))):
        losses.append(f"It no longer confirms {versions}, until you sweep those labelled runs with this judge.")
    return " ".join(losses)


def _differs(choice: Choice, saved: SavedJudge) -> str:
    """Say how the file differs from what was measured, if it does."""
    assert saved.evidence is not None
    measured = next((rival for rival in choice.rivals if _holds(saved, rival)), None)
    if measured is None:
        return f"{_name(choice)} holds a model or version of the judge that is not measured here, and {_uses(saved)}."
    standing = measured.standing
    in_file = (saved.standing.status, saved.standing.uses, saved.evidence.threshold)
    if (standing.status, standing.uses, measured.evidence.threshold) == in_file:
        return ""
    return (
        f"{_name(choice)} differs from this result: it is {saved.standing.status} at the threshold "
        f"{saved.evidence.threshold}, and {_uses(saved)}. `kappaloop calibrate` with the same options writes it anew."
    )


def _holds(saved: SavedJudge, assessment: Assessment) -> bool:
    is_same_kind = saved.rule.variant == assessment.model
    return is_same_kind and bool(saved.rule.panel or saved.judge == assessment.judged.judge)


def _name(choice: Choice) -> str:
    return f"{CALIBRATION_FOLDER}/{choice.name}.json"


def _uses(saved: SavedJudge) -> str:
    standing = saved.standing
    return f"is good for {', '.join(standing.uses)}" if standing.uses else f"has no use ({standing.status})"
