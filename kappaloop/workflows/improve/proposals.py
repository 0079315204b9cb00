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

_FEWEST_COMMENTS = 3
_MOST_COMMENTS = 40
_LONGEST_COMMENT = 500


@dataclass
class Proposer:
    """`training` marks the items whose labels may be read, and `seen` names their groups.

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
        """Each keeps the kind of lesson that it does not replace."""
        mistakes = ranked_disagreements(self.judged.observations, self.threshold, among=self.training)
        if not mistakes:
            self.notes.append("The judge agrees with every training label, so there is nothing to learn from.")
            return {}
        old = self.judge.lessons or Lessons(id="none")
        rules = self._guidance(runner, model, mistakes)
        worked = tuple(islice(self._examples(mistakes), examples))
        if not worked:
            why = f"no disagreement fits in {LONGEST_EXAMPLE:,} characters" if examples else "that takes --examples N"
            self.notes.append(f"No worked examples were tried: {why}.")
        kinds = {
            "guidance": rules and (rules, old.examples),
            "examples": worked and (old.guidance, worked),
            "guidance and examples": rules and worked and (rules, worked),
        }
        return {kind: self.judge.changed(lessons=self._kept(*parts)) for kind, parts in kinds.items() if parts}

    def _kept(self, guidance: tuple[str, ...], examples: tuple[Example, ...], key: str | None = None) -> Lessons:
        """Recorded before any verdict exists that could be mistaken for a clean one."""
        key = key or digest([self.judge.name, guidance, [each.model_dump() for each in examples], self.seen])[:16]
        lessons = Lessons(id=f"l{key}", guidance=guidance, examples=examples)
        if lessons.id not in self.store.teachings():
            self.store.put_teaching(Teaching(judge=self.judge.name, lessons=lessons, seen=self.seen))
        return lessons

    def _examples(self, mistakes: list[int]) -> Iterator[Example]:
        for item in mistakes:
            redactor = Redactor(self.redact)
            trace = self.store.trace(self.judged.verdicts[item].trace_id)
            if trace and (
                example := example_of(self.judge, redactor.trace(trace), ". ".join(self._said(item, redactor)))
            ):
                self.shown.append(item)
                yield example

    def _guidance(self, runner: Runner, model: str, mistakes: list[int]) -> tuple[str, ...]:
        """Comments on the mistakes come first. A run that was stopped gets the same rules again."""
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
        return self._kept(rules, (), key).guidance

    def _remark(self, item: int) -> Remark | None:
        answer, *comment = self._said(item, Redactor(self.redact))
        passed = self.judged.observations.scores[item] >= self.threshold
        return Remark(answer, "pass" if passed else "fail", comment[0]) if comment else None

    def _said(self, item: int, redactor: Redactor) -> list[str]:
        """The answer of a person who agrees with the consensus, and then their comment if they left one."""
        labels = self.judged.labels[self.judged.verdicts[item].trace_id]
        passed = self.judged.observations.human[item] == 1
        level = self.judge.rubric.pass_level
        label = max(labels, key=lambda each: (each.passes(level) == passed, each.adjudicated, len(each.comment)))
        answer, _, comment = said(label, redactor).partition("\n")
        if label.level is not None:
            answer += f" ({'pass' if passed else 'fail'})"
        return [answer, *filter(None, [comment.strip()[:_LONGEST_COMMENT]])]
