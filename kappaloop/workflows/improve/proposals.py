"""New versions of a judge, made from its mistakes on the training labels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from kappaloop.annotation.reading import said
from kappaloop.core.arrays import Flags
from kappaloop.core.digest import digest
from kappaloop.core.judge import Judge
from kappaloop.core.lessons import Example, Lessons, Teaching
from kappaloop.core.redaction import Redactor
from kappaloop.core.verdict import Usage
from kappaloop.judges.runner import Runner
from kappaloop.judges.tutor import LONGEST_EXAMPLE, Remark, distil, example_of
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.assessment import JudgeScores
from kappaloop.workflows.calibrate.disagreements import ranked_disagreements
from kappaloop.workflows.swept import JudgedTraces

_FEWEST_COMMENTS = 3
_MOST_COMMENTS = 40
_LONGEST_COMMENT = 500


@dataclass
class Proposer:
    """Proposes new versions of a judge, with written guidance, worked examples or both.

    `training` marks the items whose labels may be read. `seen` has the groups and hashes of the traces that the lessons
    will be recorded as resting on.

    `shown` collects the items that became examples, and `notes` say what could not be proposed.
    """

    store: Store
    judge: Judge
    judged: JudgeScores
    training: Flags
    threshold: float
    seen: tuple[str, ...]
    redact: list[str]
    shown: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def proposals(self, runner: Runner, *, examples: int, model: str) -> dict[str, Judge]:
        """Make up to three new versions: with new guidance, with new examples, and with both.

        A version that replaces only one kind of lesson keeps the judge's present lessons of the other kind.
        """
        mistakes = ranked_disagreements(self.judged.observations, self.threshold, among=self.training)
        if not mistakes:
            self.notes.append("The judge agrees with every training label, so there is nothing to learn from.")
            return {}
        old = self.judge.lessons or Lessons(id="none")
        rules = self._guidance(runner, model, mistakes)
        worked_examples = tuple(islice(self._examples(mistakes), examples))
        if not worked_examples:
            why = f"no disagreement fits in {LONGEST_EXAMPLE:,} characters" if examples else "that takes --examples N"
            self.notes.append(f"No worked examples were tried: {why}.")
        lessons = {}
        if rules:
            lessons["guidance"] = self._recorded_lessons(rules, old.examples)
        if worked_examples:
            lessons["examples"] = self._recorded_lessons(old.guidance, worked_examples)
        if rules and worked_examples:
            lessons["guidance and examples"] = self._recorded_lessons(rules, worked_examples)
        return {kind: self.judge.changed(lessons=each) for kind, each in lessons.items()}

    def _recorded_lessons(
        self, guidance: tuple[str, ...], examples: tuple[Example, ...], key: str | None = None
    ) -> Lessons:
        """Make the lessons, and record in the store which labels they were learnt from.

        The record comes before any verdict, so that none can be mistaken for that of a judge that saw no labels.
        """
        key = key or digest([self.judge.name, guidance, [each.model_dump() for each in examples], self.seen])[:16]
        lessons = Lessons(id=f"l{key}", guidance=guidance, examples=examples)
        if lessons.id not in self.store.teachings():
            self.store.put_teaching(Teaching(judge=self.judge.name, lessons=lessons, seen=self.seen))
        return lessons

    def _examples(self, mistakes: list[int]) -> Iterator[Example]:
        traces = JudgedTraces(self.store)
        for item in mistakes:
            redactor = Redactor(self.redact)
            trace = traces.get(self.judged.verdicts[item].trace_id)
            if trace is None:
                continue
            redacted = redactor.trace(trace)
            answer = ". ".join(self._answer_and_comment(item, redactor))
            if example := example_of(self.judge, redacted, answer):
                self.shown.append(item)
                yield example

    def _guidance(self, runner: Runner, model: str, mistakes: list[int]) -> tuple[str, ...]:
        """Ask `model` to turn the annotators' comments into rules, starting with the comments on the judge's mistakes.

        The rules are stored, so a run that was stopped gets the same ones again.
        """
        items = dict.fromkeys([*mistakes, *np.flatnonzero(self.training).tolist()])
        remarks = list(islice((remark for item in items if (remark := self._remark(item))), _MOST_COMMENTS))
        if len(remarks) < _FEWEST_COMMENTS:
            lack = f"it takes {_FEWEST_COMMENTS} training labels with a comment, and there are {len(remarks)}"
            self.notes.append(f"No guidance was tried: {lack}.")
            return ()
        key = digest([self.judge.fingerprint, model, remarks])[:16]
        if known := self.store.teachings().get(f"l{key}"):
            return known.lessons.guidance
        rules, self.usage = distil(runner, model, self.judge, remarks)
        if isinstance(rules, str):
            self.notes.append(f"No guidance was tried, because {model} gave none: {rules}.")
            return ()
        return self._recorded_lessons(rules, (), key).guidance

    def _remark(self, item: int) -> Remark | None:
        answer, *comment = self._answer_and_comment(item, Redactor(self.redact))
        passed = self.judged.observations.scores[item] >= self.threshold
        return Remark(answer, "pass" if passed else "fail", comment[0]) if comment else None

    def _answer_and_comment(self, item: int, redactor: Redactor) -> list[str]:
        """Return the answer of a person who agrees with the consensus, and then their comment if they left one."""
        labels = self.judged.labels[self.judged.verdicts[item].trace_id]
        passed = self.judged.observations.human[item] == 1
        level = self.judge.rubric.pass_level
        label = max(labels, key=lambda each: (each.passes(level) == passed, each.adjudicated, len(each.comment)))
        answer, _, comment = said(label, redactor).partition("\n")
        if label.level is not None:
            answer += f" ({'pass' if passed else 'fail'})"
        comment = comment.strip()[:_LONGEST_COMMENT]
        return [answer, comment] if comment else [answer]
