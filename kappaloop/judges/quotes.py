"""Checking that a quoted plan is the agent's own text from before it acted."""

import re
from dataclasses import replace

from kappaloop.core.trace import Plan, Step, Trace

# Punctuation is passed over, since models straighten quotation marks and drop Markdown. Some scripts have no spaces.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_CLOSING_MARKS = re.compile(r"[^\w\s]{1,4}")
_FEWEST_WORDS = 4
# Work can be done with no call in the log. Then only the tense shows that it is over.
_PAST = re.compile(
    r" (?:i|we) (?:have |ve |then |first |just )?(?:\w+[^e]ed|found|ran|did|made|sent|wrote|got|took|done) "
)
_FUTURE = re.compile(r" (?:will|ll|going to|need to|let|should|must|plan|next|now) ")
_HINDSIGHT = "it was written once the work had begun"
_NOT_ITS_OWN = "they are the words of the user or the system"


def steps_before_acting(trace: Trace) -> tuple[Step, ...]:
    """The opening steps, in which a plan can hold no hindsight.

    They end with the words that lead up to the first call. Where agents work by talking, they end when one that has
    handed over speaks again. What ends the run is its answer, so only the reasoning behind it counts.
    """
    steps: list[Step] = []
    speakers: list[str | None] = []
    last_own = max((index for index, step in enumerate(trace.steps) if step.role == "assistant"), default=0)
    for index, step in enumerate(trace.steps):
        if step.role == "tool" or (step.role == "user" and step.text.startswith(("Observation", "<tool_"))):
            break
        if step.role == "assistant" and speakers[-1:] != [step.agent]:
            if step.agent in speakers:
                break
            speakers.append(step.agent)
        is_answer = index == last_own and not step.calls and step.role == "assistant"
        steps.append(replace(step, calls=(), text="" if is_answer else step.text_before_calls))
        if step.calls:
            break
    return tuple(steps)


def may_hold_plan(trace: Trace) -> bool:
    """Whether the agent wrote enough, before it acted, for a model to be asked."""
    texts = (f"{step.reasoning} {step.text}" for step in steps_before_acting(trace) if step.role == "assistant")
    return any(len(_WORD.findall(text)) >= _FEWEST_WORDS for text in texts)


def locate_quote(quote: str, trace: Trace) -> Plan | str:
    """The passage of the trace that a quote repeats, in the trace's own spelling, or else why the quote is refused."""
    words = _words(quote.replace("&lt;", "<"))
    if words.count(" ") <= _FEWEST_WORDS:
        return "it is too short to be a plan"
    given = [trace.task, trace.instructions, *(step.text for step in trace.steps if step.role in ("user", "system"))]
    # A later prompt may repeat the agent's plan, so only what came before the plan shows that it was copied.
    told = [trace.task, trace.instructions]
    for number, step in enumerate(steps_before_acting(trace), start=1):
        if step.role != "assistant":
            told.append(step.text)
        elif passage := _passage(words, step.reasoning) or _passage(words, step.text):
            if any(words in _words(text) for text in told):
                return _NOT_ITS_OWN
            return _HINDSIGHT if _is_a_report(words) else Plan(text=passage, step=number)
    if any(words in _words(text) for text in given):
        return _NOT_ITS_OWN
    if any(words in _words(f"{step.reasoning} {step.text}") for step in trace.steps):
        return _HINDSIGHT
    return "it is not in the agent's text word for word"


def _is_a_report(words: str) -> bool:
    return bool(_PAST.search(words)) and not _FUTURE.search(words)


def _words(text: str) -> str:
    """The words of a text, each between spaces, so that one text is found in another only at their edges."""
    return f" {' '.join(word.casefold() for word in _WORD.findall(text))} "


def _passage(words: str, text: str) -> str:
    whole = _words(text)
    if (position := whole.find(words)) < 0:
        return ""
    first = whole.count(" ", 0, position)
    found = list(_WORD.finditer(text))[first : first + words.count(" ") - 1]
    start, end = found[0].start(), found[-1].end()
    line_start = text.rfind("\n", 0, start) + 1
    # The bullet before the first word, and the full stop after the last, belong to the passage.
    start = start if _WORD.search(text, line_start, start) else line_start
    marks = _CLOSING_MARKS.match(text, end)
    return text[start : marks.end() if marks else end].strip()
