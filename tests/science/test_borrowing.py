"""What a pair takes from its neighbours, against the true models that made the logs."""

import numpy as np
import pandas as pd
import pytest

from study.advice.logs.candidates import DEFAULT, Candidates
from study.advice.logs.estimate import EmpiricalModel, Task
from study.advice.logs.folds import ALL_FOLDS, Folds
from study.advice.logs.neighbours import shapes_of
from study.experiments.offline import design_worlds
from study.experiments.offline.world import certain
from study.readers.logs import Log, read_log


def model_of(log, discount=0.9, steps=None, borrows=True):
    folds = Folds(log, discount, None, np.random.default_rng(0))
    allowed = np.ones(folds.samples.shape, bool)
    task = Task(discount, steps, folds.start, allowed, shapes_of(log) if borrows else None)
    return EmpiricalModel(folds.tally(ALL_FOLDS), task)


def shares(world, n_episodes, n_logs, borrows=True):
    """Of the possible gain, for the default method with the world's own labels."""
    mdp = world.mdp
    found = []
    for seed in range(n_logs):
        steps = world.episodes(n_episodes, np.random.default_rng(seed))
        successor = np.where(steps.ends, mdp.n_states, steps.successor)
        step = np.arange(len(successor)) - steps.episode.searchsorted(steps.episode)
        numbers = steps.state, steps.action, steps.reward, successor, steps.episode, steps.episode
        names = list(mdp.state_names), list(mdp.action_names)
        log = Log(*numbers, step, *names, source=None, source_row=None)
        model = model_of(log, world.discount, borrows=borrows)
        policy = certain(mdp, Candidates(model).policies[DEFAULT][0])
        found.append(world.value(np.where(model.is_known[:, None], policy, world.behaviour)))
    return (np.array(found) - world.logged_value) / (world.optimal_value - world.logged_value)


def test_an_action_that_saw_no_ending_does_not_pass_for_safe():
    world = design_worlds.retention()
    assert np.sort(shares(world, 50, 30, borrows=False))[:3].mean() < -0.2
    assert np.sort(shares(world, 50, 30))[:3].mean() > 0


def test_levels_of_stock_learn_from_their_neighbours():
    world = design_worlds.shop()
    assert shares(world, 10, 15).mean() > shares(world, 10, 15, borrows=False).mean() + 0.1


def one_step_log(effects, rng, n_rows, **options):
    """Action 1 adds `effects[s]` to a noisy reward."""
    state = rng.integers(len(effects), size=n_rows)
    action = rng.integers(2, size=n_rows)
    reward = action * effects[state] + rng.normal(size=n_rows)
    table = pd.DataFrame({"state": state, "action": action, "reward": reward})
    return read_log(table.assign(next_state=state, terminated=True), **options)


def gain(log, effects, **options):
    policy = Candidates(model_of(log, **options)).policies[DEFAULT][0]
    return np.mean(policy * effects[log.state_names]) / effects.clip(0).mean()


@pytest.mark.parametrize("steps", [None, 1])
def test_thousands_of_thinly_logged_states_find_a_smooth_effect(steps):
    effects = 0.5 * np.sin(np.linspace(0, 8, 2000))
    log = one_step_log(effects, np.random.default_rng(0), 20_000)
    assert gain(log, effects, steps=steps, borrows=False) < 0.7
    assert gain(log, effects, steps=steps) > 0.9


def test_numbers_without_a_meaningful_order_cost_nothing():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=300)
    log = one_step_log(effects, rng, 6000)
    assert gain(log, effects) > gain(log, effects, borrows=False) - 0.01


def test_bins_are_ordered_by_their_edges():
    rng = np.random.default_rng(0)
    log = one_step_log(np.zeros(30), rng, 300, bins={"state": [2, 5, 9, 11, 20]})
    in_order = ["below 2", "[2, 5)", "[5, 9)", "[9, 11)", "[11, 20)", "20 or more"]
    smoothest = shapes_of(log).levels[[log.state_names.index(name) for name in in_order], 1]
    assert abs(np.sign(np.diff(smoothest)).sum()) == 5


def ending_log(chances, logger, n_rows):
    """Loose transitions that stay in their state, or end with `chances[s, a]`."""
    rng = np.random.default_rng(0)
    state = rng.integers(len(chances), size=n_rows)
    action = (rng.random(n_rows) < logger[state]).astype(int)
    ends = rng.random(n_rows) < chances[state, action]
    columns = {"state": state, "action": action, "reward": 1 - 5 * ends, "terminated": ends}
    return read_log(pd.DataFrame(columns).assign(next_state=state, episode=range(n_rows)))


def chances_to_end(model):
    return 1 - model.P.sum(axis=1).reshape(model.R.shape)


def test_likely_endings_are_nearer_the_truth_and_keep_their_reward():
    chances = np.outer(np.geomspace(0.01, 0.1, 40), [1, 2])
    counted = model_of(ending_log(chances, np.full(40, 0.5), 2000))
    likely = counted.with_likely_endings()
    errors = [np.abs(chances_to_end(each) - chances).mean() for each in (counted, likely)]
    assert errors[1] < 0.6 * errors[0]
    assert likely.tally.samples == pytest.approx(counted.samples)
    # Rewards are divided by 8, and are 1 less 5 for an ending.
    assert 1 - 5 * chances_to_end(likely) == pytest.approx(8 * likely.R)


def test_an_action_is_not_blamed_for_the_danger_in_which_it_is_taken():
    is_risky = np.random.default_rng(1).random(60) < 0.5
    chances = np.outer(np.where(is_risky, 0.2, 0.01), [1, 0.5])
    model = model_of(ending_log(chances, np.where(is_risky, 0.9, 0.1), 12_000))
    without, with_it = chances_to_end(model.with_likely_endings())[is_risky].mean(axis=0)
    assert (without, with_it) == pytest.approx((0.2, 0.1), abs=0.04)


def test_endings_that_never_come_by_chance_are_left_as_they_are():
    model = model_of(ending_log(np.eye(2)[[0, 1, 1, 0, 1]], np.full(5, 0.5), 60))
    assert model.with_likely_endings() is model
