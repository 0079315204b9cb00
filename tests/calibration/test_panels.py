"""Panels, against scikit-learn and by simulation."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

from kappaloop.calibration.agreement import weighted_kappa_value
from kappaloop.calibration.contest import Contest
from kappaloop.calibration.design import Design
from kappaloop.calibration.escalation import Goal
from kappaloop.calibration.evidence import Observations
from kappaloop.calibration.panel_fit import Bounds, Fitter, InputScores
from kappaloop.calibration.panel_trial import PanelRequirements, try_panel
from kappaloop.calibration.voting import apply_panel, log_odds

NOISE = {"strong": 0.5, "second": 0.6, "cheap": 1.0, "useless": 1000}
PRICES = {"strong": 10, "second": 8, "cheap": 1, "useless": 1}


def world(rng, count):
    quality = rng.normal(0.5, 1, count)
    columns = {name: np.clip(np.round(3 + quality + rng.normal(0, sd, count)), 1, 5) for name, sd in NOISE.items()}
    return InputScores(columns, PRICES), quality > 0


def tried(inputs, human, *, design=None, **brief):
    brief = PanelRequirements(population=inputs, singles=list(inputs.prices), **brief)
    return try_panel(inputs, human, design or Design.of(len(human)), brief, rng=np.random.default_rng(0))


@pytest.fixture(scope="module")
def worlds():
    rng = np.random.default_rng(0)
    return world(rng, 600), world(rng, 20_000)


def test_the_stored_numbers_give_scikit_learns_probabilities(worlds):
    (inputs, human), _ = worlds
    weights = np.where(human, 1.5, 0.5) / np.where(human, 1.5, 0.5).mean()
    stage = Fitter(inputs, human, Design.of(len(human), weights=weights), 0.3).stage(["strong", "cheap"])
    features = np.column_stack([inputs.columns[name] >= level for name in stage.names for level in (2, 3, 4, 5)])
    expected = LogisticRegression(C=0.3, tol=1e-9).fit(features, human, weights).predict_proba(features)[:, 1]
    assert expit(log_odds(stage, inputs.columns)) == pytest.approx(expected, abs=1e-3)
    passed = expected > 0.5
    assert weighted_kappa_value(human, passed, weights) == pytest.approx(
        cohen_kappa_score(human, passed, sample_weight=weights)
    )


def test_a_panel_beats_its_best_member_drops_a_useless_one_and_reports_what_it_will_do(worlds):
    (inputs, human), (new, truth) = worlds
    outcome = tried(inputs, human)
    chances = apply_panel(outcome.panel, new.columns).probability
    kappa = cohen_kappa_score(truth, chances >= outcome.panel.threshold)
    assert (outcome.winner, "useless" in outcome.panel.names) == (None, False)
    assert kappa > max(cohen_kappa_score(truth, new.columns["strong"] >= level) for level in (3, 4)) + 0.03
    assert outcome.held_out.kappa == pytest.approx(kappa, abs=0.06)
    middling = (chances > 0.3) & (chances < 0.7)
    assert truth[middling].mean() == pytest.approx(chances[middling].mean(), abs=0.08)
    assert [each.price for each in outcome.offers] == sorted({each.price for each in outcome.offers})
    assert outcome.offers[0].members == ("cheap",)


def test_bounds_hold(worlds):
    (inputs, human), _ = worlds
    fitter = Fitter(inputs, human, Design.of(len(human)))
    assert fitter.members(Bounds(members=1)) == ["strong"]
    assert sorted(fitter.members(Bounds(price=9))) == ["cheap", "second"]
    assert fitter.members(Bounds(price=0.5)) == []


def test_the_others_stand_in_for_a_missing_member_until_too_little_is_left(worlds):
    (inputs, human), (new, truth) = worlds
    stage = Fitter(inputs, human, Design.of(len(human))).stage(["strong", "second", "useless"])
    gone = np.full(len(truth), np.nan)
    chances = expit(log_odds(stage, {**new.columns, "strong": gone}))
    for level in (2, 3, 4):
        there = new.columns["second"] == level
        assert chances[there].mean() == pytest.approx(truth[there].mean(), abs=0.1)
    assert np.isnan(log_odds(stage, {**new.columns, "strong": gone, "second": gone})).all()


@pytest.mark.parametrize("goal", [Goal(human_budget=0.2), Goal(target_kappa=0.9)])
@pytest.mark.slow
def test_escalation_meets_its_goal_on_new_runs_and_spares_the_strong_judges(worlds, goal):
    (inputs, human), (new, truth) = worlds
    outcome = tried(inputs, human, goal=goal, cheap="cheap")
    ruling = apply_panel(outcome.escalating, new.columns)
    kappa = cohen_kappa_score(truth[ruling.is_sure], ruling.probability[ruling.is_sure] >= outcome.panel.threshold)
    assert kappa >= (goal.target_kappa or 0.85) - 0.03
    assert 0.05 < 1 - ruling.is_sure.mean() <= (goal.human_budget or 0.4) + 0.02
    assert (ruling.stage == 0).mean() > 0.1
    assert outcome.curve[-1].kappa > outcome.curve[0].kappa + 0.1


@pytest.mark.slow
def test_a_group_is_held_out_whole():
    """Scores that only name the group would predict well from its other members."""
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(30), 20)
    inputs = InputScores(
        {f"j{n}": rng.integers(1, 6, 30)[groups].astype(float) for n in range(12)}, {f"j{n}": 1 for n in range(12)}
    )
    human = (np.arange(30) % 2 == 0)[groups]
    outcome = tried(inputs, human, design=Design.of(600, groups=groups))
    in_sample = cohen_kappa_score(
        human, log_odds(outcome.panel.stages[0], inputs.columns) >= logit(outcome.panel.threshold)
    )
    assert max(outcome.held_out.kappa, outcome.winner_kappa) < in_sample - 0.25


@pytest.mark.parametrize(("old", "new", "least", "most"), [(1000, 1000, 0, 0.01), (1, 1, 0, 0.04), (1.5, 0.3, 0.85, 1)])
def test_a_new_version_is_supported_only_if_it_is_better(old, new, least, most):
    rng, adopted = np.random.default_rng(2), []
    for _ in range(150):
        quality, training = rng.normal(0.5, 1, 240), np.arange(240) % 2 == 0
        before, after = (1.0 * (quality + rng.normal(0, sd, 240) > 0) for sd in (old, new))
        observations = Observations(
            scores=before, human=1.0 * (quality > 0), at_pass_level=before > 0, pass_level=1, population=Design.of(240)
        )
        adopted.append(Contest(observations, training, ~training).gain(after, tries=1, rng=rng).is_supported)
    assert least <= np.mean(adopted) <= most
