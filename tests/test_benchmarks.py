"""The benchmarks' contestants and checkers, at tiny sizes and untimed."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import lqg_steps, report, speed
from benchmarks.contest import ACCURACY, Answer, Contestant
from benchmarks.families import ROWS, dro, dro_scipy, dro_torch, lqg
from benchmarks.families.dro_problem import make_dro
from benchmarks.families.lqg_problem import make_lqg
from benchmarks.timing import timed, using_threads

ENTRIES = [
    pytest.param(key, contestant, id=f"{key}-{contestant.name}")
    for key, (family, _) in ROWS.items()
    for contestant in family.contestants
    # These differ from another row only in size.
    if key not in ("kl-large", "lqg-50")
]


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr("benchmarks.timing._SPIN_SECONDS", 0)
    monkeypatch.setattr("benchmarks.tuning._REPEAT_SECONDS", 0)
    monkeypatch.setattr("benchmarks.tuning._SEARCH_SECONDS", 0.05)
    monkeypatch.setattr("benchmarks.tuning._THREADS", [1])
    with using_threads(1):
        yield


def tiny(key):
    family, row = ROWS[key]
    return row.make(*family.tiny, 1)


@pytest.mark.parametrize(("key", "contestant"), ENTRIES)
def test_each_contestant_passes_the_checker(key, contestant):
    problem = tiny(key)
    assert timed(contestant.solve, problem, contestant.tune(problem)).passed


@pytest.mark.parametrize("key", ROWS)
def test_the_checker_rejects_a_slightly_wrong_answer(key):
    problem = tiny(key)
    point = ROWS[key][0].saddle.solve(problem).point
    assert problem.error(point) <= ACCURACY < problem.error(point + 1e-4)


def test_the_checker_rejects_the_answer_to_the_other_divergence():
    problem = tiny("kl-small")
    assert replace(problem, divergence="chi2").error(dro.solve_with_saddle(problem).point) > ACCURACY


@pytest.mark.parametrize("blocks", [1, 2])
def test_splitting_the_rows_changes_nothing(blocks):
    problem = make_dro("chi2", 120, 3, 1)
    split = dro_torch.solve(problem, primal_step=0.2, dual_step=0.5, max_iter=5000, blocks=blocks)
    np.testing.assert_allclose(split.point, dro_scipy.solve_plain(problem, memory=10).point, atol=1e-4)


def test_the_reference_starts_elsewhere_than_the_bundled_model():
    assert lqg.FROM_IDENTITY != lqg.MODEL


@pytest.mark.parametrize("entry", [0.0, np.nan])
def test_a_miss_is_shown_and_gets_no_ratio(entry):
    wrong = Contestant("wrong", lambda problem: Answer(np.full_like(problem.S, entry), 1))
    runs = speed.warm_runs(wrong, [make_lqg(2, seed) for seed in range(3)], large=False)
    assert "MISSED 2 of 2" in report.summary(runs)
    assert not report.ratio(runs, runs)


def test_gdmax_repeats_the_dual_step_where_gda_takes_one():
    problem, steps = make_lqg(2, 0), lqg_steps.Steps("gdmax", rho=0.05, beta=20, inner=10)
    gda, gdmax = (lqg_steps.solve(problem, each) for each in (steps._replace(method="gda", inner=1), steps))
    assert max(problem.error(gda["θ"]), problem.error(gdmax["θ"])) <= ACCURACY
    assert gdmax.iterations < gda.iterations
