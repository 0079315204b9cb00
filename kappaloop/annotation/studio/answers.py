"""From Label Studio's tasks to answers. The server checks nothing, so everything is checked here."""

from collections.abc import Mapping, Sequence

from kappaloop.annotation.consensus import one_each
from kappaloop.annotation.intake import Intake
from kappaloop.annotation.marking import BadAnswerError
from kappaloop.annotation.scores import read_answer
from kappaloop.annotation.shown_extras import EXTRAS_KEY
from kappaloop.annotation.studio.exports import Annotation, Task
from kappaloop.annotation.studio.form import COMMENT, answer_control
from kappaloop.annotation.studio.marks import markings
from kappaloop.annotation.studio.task_data import extras_key_field
from kappaloop.annotation.targets import LabelTarget, Targets
from kappaloop.core.form import Form
from kappaloop.core.label import Answer
from kappaloop.core.rubric import Rubric
from kappaloop.files import cells


def task_origin(task: Task) -> str:
    """The start of the `origin` of every answer to this task, up to the last slash."""
    return f"{task.field('form') or 'export'}/{task.id}"


def read_answers(tasks: Sequence[Task], targets: Targets, forms: Mapping[str, Form], judges: Sequence[str]) -> Intake:
    """Read each person's answers to the questions that they were asked.

    A task from a team's own project needs a `trace_id` field, and controls named for `judges`.
    """
    intake = Intake()
    found = []
    for task in tasks:
        intake.drafts += len(task.drafts)
        target = targets.find(key=task.field("item"), trace_id=task.field("trace_id"))
        if target is None:
            intake.unknown += len(task.annotations)
            continue
        # A hotkey also reaches a hidden question, so only those that were shown are read.
        asks = [judge for judge in task.field("asks").split() if judge in target.rubrics]
        form = forms.get(task.field("form"))
        for annotation in (_without_late_skip(each, asks) for each in task.annotations):
            answered = asks or [judge for judge in judges if _chosen(annotation, judge)]
            intake.blank += not answered
            place = f"Task {task.id}, annotation {annotation.id}"
            if annotation.edited_by_another:
                intake.edited_by_others.append(f"{place}: another account edited it. It still counts as its author's.")
            for judge in answered:
                if not (annotation.was_cancelled or _chosen(annotation, judge)):
                    intake.blank += 1
                    continue
                try:
                    found.append(_answer(task, annotation, judge, targets.rubric(target, judge), target, form))
                except BadAnswerError as error:
                    intake.invalid.append(f"{place}: {error}")
    # Of two with the same time, the later id is the later answer.
    intake.answers = one_each(sorted(found, key=lambda answer: int(answer.origin.rpartition("/")[2])))
    intake.repeated = len(found) - len(intake.answers)
    return intake


def _without_late_skip(annotation: Annotation, asks: Sequence[str]) -> Annotation:
    """Undo a skip of a run that had been submitted, which people press to get back to where they were.

    The server keeps no history, but a plain skip is saved only once, and a submitted form is complete.
    """
    was_submitted = annotation.was_saved_again and asks and all(_chosen(annotation, judge) for judge in asks)
    return annotation.model_copy(update={"was_cancelled": False}) if was_submitted else annotation


def _chosen(annotation: Annotation, judge: str) -> str:
    return " and ".join(annotation.values(answer_control(judge)) or annotation.values(judge))


def _answer(
    task: Task, annotation: Annotation, judge: str, rubric: Rubric, target: LabelTarget, form: Form | None
) -> Answer:
    user = annotation.completed_by
    accounts = form.accounts if form else {}
    unnamed = f"author of annotation {annotation.id}" if user is None else f"user {user}"
    # A skip keeps whatever had been chosen, and boxes stay ticked when the answer changes to correct.
    score = "skipped" if annotation.was_cancelled else _chosen(annotation, judge)
    ticked = markings({judge: rubric}) if cells.number(score) == 0 else []
    marked = {each.column: " ".join(annotation.values(each.control)) for each in ticked}
    return read_answer(
        score,
        marked | {EXTRAS_KEY: task.field(extras_key_field(judge))},
        rubric,
        read_run=target.read_run,
        annotator=(annotation.email or (accounts.get(user, unnamed) if isinstance(user, int) else unnamed)).casefold(),
        origin=f"{task_origin(task)}/{annotation.id}",
        source="label_studio",
        adjudicated=bool(form and form.adjudication),
        comment="\n".join(annotation.values(COMMENT)),
        seconds=annotation.lead_time,
        updated_at=annotation.updated_at and annotation.updated_at.timestamp(),
        **target.fields(judge),
    )
