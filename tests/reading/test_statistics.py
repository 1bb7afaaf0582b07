"""Estimates and their intervals agree with scipy's."""

import numpy as np
import pytest
from scipy import stats

from analysis.statistics import (
    Histogram,
    Moments,
    best_gain,
    bootstrap,
    interquartile_mean,
    proportion,
)


def test_running_means_match_scipy_and_leave_out_nan():
    values = np.random.default_rng(0).exponential(size=(90, 2))
    values[::7, 1] = np.nan
    mean = Moments().add(values[:20]).add(values[20:]).mean
    expected = stats.ttest_1samp(values, 0, nan_policy="omit").confidence_interval()
    np.testing.assert_allclose([mean.low, mean.high], expected)


@pytest.mark.filterwarnings("error")
def test_leaving_out_nan_keeps_an_infinite_mean_infinite():
    assert f"{Moments().add([1, np.nan, np.inf]).mean:g}" == "inf"


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_proportions_have_wilsons_interval(hits):
    assert proportion(hits, 20)[1:] == pytest.approx(
        stats.binomtest(hits, 20).proportion_ci(method="wilson"), abs=1e-6
    )


def test_histogram_quantiles_are_right_to_half_a_spacing():
    values, histogram = np.random.default_rng(0).random((2000, 3)) ** 2, Histogram(0, 1, 101)
    for part in np.split(values, 4):
        histogram.add(part)
    assert histogram.quantile(0.3) == pytest.approx(
        np.quantile(values, 0.3, axis=0, method="inverted_cdf"), abs=0.005
    )


def test_the_bootstrap_of_a_mean_is_near_students_interval():
    values = np.random.default_rng(0).normal(size=200)
    found = bootstrap(values, lambda sample: sample.mean(axis=-1))
    assert found == pytest.approx(Moments().add(values).mean, abs=0.01)


def test_the_interquartile_mean_leaves_out_a_quarter_at_each_end():
    values = np.array([100.0, 1, 2, 3, 4, -50, 9, 0])
    assert bootstrap(values, interquartile_mean).value == 2.5


@pytest.mark.filterwarnings("error")
def test_a_gain_over_agents_that_all_reach_the_top_has_students_interval():
    returns = np.array([410.0, 450, 470, 500])
    top = np.full(4, 500.0)
    assert best_gain([returns], top)[1] == pytest.approx(Moments().add(returns - 500).mean)
    assert best_gain([top - 10], top)[1].value == -10


def test_picking_the_best_of_equals_is_seldom_called_a_gain():
    trials = np.random.default_rng(0).normal(size=(2000, 5, 10))
    allowed = np.mean([best_gain(list(cells[:4]), cells[4])[1].low > 0 for cells in trials])
    naive = np.mean(
        [best_gain([max(cells[:4], key=np.mean)], cells[4])[1].low > 0 for cells in trials]
    )
    assert allowed < 0.03 and naive > 0.05
