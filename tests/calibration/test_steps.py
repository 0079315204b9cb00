"""The figures on wrong steps: their values against scikit-learn, and their intervals by simulation."""

import csv
from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score

from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.calibration.design import Design
from kappaloop.calibration.steps import MarkedRun, decisive_step_accuracy, first_error_accuracy, step_kappa
from kappaloop.core.evidence import Baseline
from kappaloop.core.units import Marks
from tests.support.coverage import assert_covers

FIGURES = (step_kappa, first_error_accuracy, decisive_step_accuracy)
REPETITIONS = 300


def marks_of(is_wrong, rng):
    wrong = tuple((np.flatnonzero(is_wrong) + 1).tolist())
    decisive = wrong[-1 if rng.random() < 0.3 else 0] if wrong else None
    return Marks(tuple(range(1, len(is_wrong) + 1)), wrong, decisive)


def simulated_tasks(count, trials, rng):
    """Once a run goes wrong, most later steps are wrong. The judge sees that or misses it, mostly for a whole task."""
    tasks = []
    for _ in range(count):
        length, difficulty, clarity = rng.geometric(0.1), rng.beta(1, 1.5), rng.beta(1.4, 0.6)
        tasks.append([])
        for _ in range(trials):
            steps = np.arange(length + rng.integers(1, 4))
            astray, suspected = (steps >= rng.integers(len(steps)) for _ in range(2))
            people = astray & (rng.random() < difficulty) & (rng.random(len(steps)) < 0.9)
            judge = people if rng.random() < clarity else suspected & (rng.random() < 0.3)
            judge = judge ^ (rng.random(len(steps)) < 0.01)
            tasks[-1].append(MarkedRun(marks_of(people, rng), marks_of(judge, rng)))
    return tasks


def flattened(tasks):
    return [run for task in tasks for run in task], [number for number, task in enumerate(tasks) for _ in task]


def by_step(runs):
    return [[number in run[side].wrong for run in runs for number in run.judge.answered] for side in (0, 1)]


def by_scikit_learn(runs, weights):
    step_weights = np.repeat(weights, [len(run.judge.answered) for run in runs])
    first = ([run[side].first_wrong or 0 for run in runs] for side in (0, 1))
    decisive = [[run[side].decisive or 0 for run in runs] for side in (0, 1)]
    return [
        cohen_kappa_score(*by_step(runs), sample_weight=step_weights),
        accuracy_score(*first, sample_weight=weights),
        accuracy_score(*decisive, sample_weight=weights * (np.array(decisive[0]) > 0)),
    ]


def test_weighted_figures_and_baselines_equal_scikit_learns():
    rng = np.random.default_rng(0)
    runs, groups = flattened(simulated_tasks(30, 3, rng))
    strata = rng.integers(3, size=len(runs))
    design = Design.of(len(runs), strata=strata, weights=1.0 + 4 * strata, groups=groups)

    def always(step):
        flagged = [(step,) if step in run.judge.answered else () for run in runs]
        said = [Marks(run.judge.answered, wrong, step) for run, wrong in zip(runs, flagged, strict=True)]
        return by_scikit_learn([run._replace(judge=each) for run, each in zip(runs, said, strict=True)], design.weights)

    for index, figure in enumerate(FIGURES):
        estimate, baseline = figure(runs, design, rng=rng)
        assert estimate.value == pytest.approx(by_scikit_learn(runs, design.weights)[index])
        assert baseline.never_flag == pytest.approx(always(None)[index])
        if figure is not first_error_accuracy:  # In a shorter run, flagging nothing would be an answer there.
            assert baseline.always_commonest == pytest.approx(always(baseline.commonest_step)[index])


def test_the_commonest_step_goes_by_weight_and_no_error_is_an_answer():
    runs = [MarkedRun(Marks(wrong=wrong), Marks((1, 2, 3))) for wrong in [(), (1,), (1, 3), (2, 3)]]
    found = first_error_accuracy(runs, Design.of(4, weights=[3, 1, 1, 5]), rng=np.random.default_rng(0))
    assert found.estimate.value == 0.3
    assert found.baseline == Baseline(never_flag=0.3, commonest_step=2, always_commonest=0.5)


def test_without_a_mark_of_peoples_there_is_no_figure():
    runs = [MarkedRun(Marks(), Marks((1, 2), (2,), 2))] * 3
    for figure in FIGURES:
        estimate, baseline = figure(runs, Design.of(3), rng=np.random.default_rng(0))
        assert (estimate.value, baseline, bool(estimate.undefined)) == (None, None, True)


def check_coverage(case, population, samples, rng, figures=FIGURES):
    """Assert that each figure's interval covers, and return the coverage of kappa with every step on its own."""
    truths = [figure(population, Design.of(len(population)), rng=rng).estimate.value for figure in figures]
    covered = []
    for runs, design in samples:
        run_of = np.repeat(np.arange(len(runs)), [len(run.judge.answered) for run in runs])
        alone = Design.of(len(run_of), strata=design.strata[run_of], weights=design.weights[run_of])
        ungrouped = cohen_kappa(*by_step(runs), scale=(0, 1), design=alone, rng=rng)
        covered.append(ungrouped.low <= truths[0] <= ungrouped.high)
    print(f"\n{case}, step kappa ungrouped: covers {np.mean(covered):.3f}")
    for figure, truth in zip(figures, truths, strict=True):
        estimates = [figure(runs, design, rng=rng).estimate for runs, design in samples]
        assert_covers(estimates, truth, f"{case}, {figure.__name__}")
    return np.mean(covered)


def resampled(tasks, count, rng):
    runs, groups = flattened([tasks[each] for each in rng.integers(len(tasks), size=count)])
    return runs, Design.of(len(runs), groups=groups)


@pytest.mark.usefixtures("fewer_draws")
@pytest.mark.parametrize(("count", "trials"), [(60, 1), (25, 5)])
def test_intervals_cover_where_steps_err_together(count, trials):
    rng = np.random.default_rng(0)
    tasks = simulated_tasks(4000 // trials, trials, rng)
    samples = [resampled(tasks, count, rng) for _ in range(REPETITIONS)]
    assert check_coverage(f"{count} tasks of {trials} runs", flattened(tasks)[0], samples, rng) < 0.8


@pytest.mark.usefixtures("fewer_draws")
def test_intervals_cover_on_a_sample_that_favours_the_judges_fails():
    rng = np.random.default_rng(0)
    population, _ = flattened(simulated_tasks(4000, 1, rng))
    strata = np.array([bool(run.judge.wrong) for run in population])

    def sample():
        chosen = [rng.choice(np.flatnonzero(strata == each), size, replace=False) for each, size in enumerate((30, 50))]
        chosen = np.concatenate(chosen)
        return [population[each] for each in chosen], Design.of(len(strata), strata=strata).sampled(chosen)

    assert check_coverage("80 weighted runs", population, [sample() for _ in range(REPETITIONS)], rng) < 0.8


@pytest.mark.usefixtures("fewer_draws")
def test_intervals_cover_when_real_tasks_are_drawn_again(public_data):
    def marks_in(name, judge=None):
        scores = defaultdict(dict)
        for row in csv.DictReader((public_data / "apb_hotpotqa" / name).read_text(encoding="utf-8").splitlines()):
            if row.get("judge") == judge:
                scores[row["trace_id"]][int(row["step"])] = row["score"]
        return {key: Marks(tuple(run), tuple(n for n in run if run[n] == "-1")) for key, run in scores.items()}

    judged = marks_in("recorded.csv", "DeepSeek-V3.2-Thinking")
    by_task = defaultdict(list)
    for trace_id, people in marks_in("step_labels.csv").items():
        by_task[trace_id.rpartition("-")[0]].append(MarkedRun(people, judged[trace_id]))
    tasks = list(by_task.values())
    rng = np.random.default_rng(0)
    samples = [resampled(tasks, len(tasks), rng) for _ in range(REPETITIONS)]
    check_coverage(f"{len(tasks)} real tasks", flattened(tasks)[0], samples, rng, FIGURES[:2])
