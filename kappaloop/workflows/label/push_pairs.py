"""Send compared pairs of runs to Label Studio, with their sides shuffled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from kappaloop.annotation.preferences import preference_rubric, preferences
from kappaloop.annotation.studio.form import pair_config
from kappaloop.annotation.studio.task_data import pair_task_data
from kappaloop.core.errors import InputError
from kappaloop.core.form import Form
from kappaloop.core.pair import Pair
from kappaloop.core.progress import OnStatus
from kappaloop.core.rubric import Rubric
from kappaloop.core.verdict import VerdictKey
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.label.push import Pushed, Shipment, ship
from kappaloop.workflows.swept import JudgedTraces
from kappaloop.workflows.workspace import Workspace


def push_pairs(
    workspace: Workspace, *, size: int | None = None, new_project: bool = False, on_status: OnStatus = lambda text: None
) -> Pushed:
    """Push the open questions of the first `size` pairs. Their random order is fixed, so a larger size adds to them."""
    with open_store(workspace.store_path, write=True) as store:
        pairs = store.current_pairs()
        answers = store.answers()
        asked, rubrics = _questions(store, pairs)
        if not asked:
            raise InputError("No pair has been compared. Run `kappaloop compare` first.")
        chosen = [pair for pair in pairs if pair in asked][:size]
        traces = JudgedTraces(store)
        redact = workspace.redactions(store.current_judges())
        own_rubrics = {judge.name: judge.rubric for judge in store.current_judges()}
        answered = {judge: preferences(judge, chosen, answers) for judge in rubrics}
        unanswered = {pair.key: [judge for judge in asked[pair] if pair.key not in answered[judge]] for pair in chosen}

        def tasks(form: Form, missing: Mapping[str, tuple[str, ...]]) -> Iterator[dict[str, Any]]:
            for pair in chosen:
                if pair.key not in missing:
                    continue
                runs = [traces.get(run.trace_id) for run in (pair.baseline, pair.candidate)]
                first, second = filter(None, runs[::-1] if pair.people_see_candidate_first else runs)
                asks = {judge: own_rubrics[judge] for judge in missing[pair.key]}
                yield pair_task_data(form.key, pair.key, asks, first, second, redact)

        shipment = Shipment(
            kind=Form(key="", url="", sample=0, adjudication=False, pair_judges=tuple(sorted(rubrics))),
            config=lambda form: pair_config(form.key, rubrics),
            twice=(),
            questions={key: judges for key, judges in unanswered.items() if judges},
            tasks=tasks,
        )
        return ship(workspace, store, shipment, new_project=new_project, on_status=on_status)


def _questions(store: Store, pairs: list[Pair]) -> tuple[dict[Pair, list[str]], dict[str, Rubric]]:
    """Return the judges that compared each pair, and each judge's question for people. It never looks at who won."""
    judges = store.current_judges()
    stored = store.verdicts(judges)
    asked = defaultdict[Pair, list[str]](list)
    rubrics = {}
    for judge in judges:
        rubric = preference_rubric(judge.rubric)
        for pair in pairs:
            verdict = stored.get(VerdictKey(judge.fingerprint, pair.hash, "original", 0))
            if verdict and verdict.status != "not_applicable" and judge.name not in asked[pair]:
                asked[pair].append(judge.name)
                rubrics[judge.name] = rubric
    return dict(asked), rubrics
