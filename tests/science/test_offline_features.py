"""The `offline` study's feature worlds: their scoring, rivals and report."""

import numpy as np
import pandas as pd
import pytest

import analysis
import cluster
import study
from analysis.reports.offline import claims
from study.experiments.offline import trials
from study.experiments.offline.feature_rivals import RIVALS, Steps
from study.experiments.offline.feature_world import FeatureWorld, with_gaps
from study.experiments.offline.feature_worlds import Fishery, IdleOrders, Streaming


class Orchard(FeatureWorld):
    """Waiting makes the fruit ripe, and picking pays 1, or 4 if it is ripe.

    From unripe fruit, always picking is worth 1 / (1 - γ), and alternating 4γ / (1 - γ²).
    """

    actions = ("wait", "pick")
    discount = 0.75
    max_steps = 10
    n_scored = 200

    def start(self, n, rng):
        return {"ripe": np.zeros(n, bool)}

    def observe(self, state, rng):
        n = len(state["ripe"])
        return {
            "colour": np.where(state["ripe"], "red", "green"),
            "noise": with_gaps(rng.lognormal(size=n), 0.2, rng),
            "row": with_gaps(rng.choice(["a", "b"], n), 0.2, rng),
        }

    def step(self, state, action, rng):
        return {"ripe": action == 0}, action * (1.0 + 3 * state["ripe"]), False

    def logger(self, rows, rng):
        return rng.integers(2, size=len(rows["colour"]))

    def expert(self, rows):
        return (rows["colour"] == "red").astype(int)


ALTERNATING = 4 * 0.75 / (1 - 0.75**2) * (1 - 0.75**16)


def expert(world):
    def policy(rows):
        return np.take(world.actions, world.expert({name: rows[name].to_numpy() for name in rows}))

    return policy


def test_values_have_their_closed_forms():
    world = Orchard()
    assert world.value(lambda rows: ["pick"] * len(rows)) == pytest.approx(4 * (1 - 0.75**16))
    assert world.optimal_value == pytest.approx(ALTERNATING)
    with pytest.raises(ValueError, match="not one of"):
        world.value(lambda rows: ["prune"] * len(rows))
    with pytest.raises(study.InputError, match="steps in a log of raw columns"):
        world.log(10**6, np.random.default_rng(0))


def test_a_policy_with_memory_sees_the_actions_that_were_taken():
    def alternate(rows):
        assert (rows.action.isna() == (rows.step == rows.step.max())).all()
        assert rows.groupby("episode").size().eq(min(3, rows.step.max() + 1)).all()
        return np.where(rows.groupby("episode").action.shift() == "wait", "pick", "wait")

    assert Orchard().value(alternate, memory=3) == pytest.approx(ALTERNATING)


@pytest.mark.parametrize("world", [Streaming(), Fishery()])
def test_scores_agree_with_logs_and_share_their_luck(world):
    assert world.value(lambda rows: pd.Series([pd.NA] * len(rows))) == world.logged_value
    assert world.value(expert(world), memory=2) == world.optimal_value
    assert world.random_value < world.logged_value < 0.8 * world.optimal_value
    world.max_steps = 80
    log = world.log(400, np.random.default_rng(1))
    returns = (log.reward * world.discount**log.step).groupby(log.episode).sum()
    assert returns.mean() == pytest.approx(world.logged_value, abs=4 * returns.sem())
    assert not log.terminated[log.duplicated("episode", keep="last")].any()


def test_idle_orders_predict_the_reward_and_do_not_change_it():
    world = IdleOrders()
    assert world.logged_value == world.optimal_value == world.random_value
    means = world.log(200, np.random.default_rng(0)).groupby("action").reward.mean()
    assert means["heavy"] > 1.3 * means["rest"]


@pytest.mark.parametrize("method", RIVALS)
def test_rivals_learn_to_wait(method):
    world = Orchard()
    steps = Steps(world.log(100, np.random.default_rng(0)), world.columns, world.discount)
    policy = RIVALS[method](steps)
    assert world.value(policy) == pytest.approx(ALTERNATING, rel=0.01)
    if method == "boosted":
        assert policy.promise == pytest.approx(ALTERNATING - world.logged_value, rel=0.25)


def test_recommend_learns_to_wait():
    policies, verdict = trials.trial(Orchard(), 100, np.random.default_rng(0))
    shares = dict(zip(policies["method"], policies["share"], strict=True))
    assert verdict["verdict"] == "better"
    assert shares["recommend"] == shares["recommend-if-better"] == pytest.approx(1, abs=0.01)


@pytest.mark.usefixtures("local_ray")
def test_a_run_on_ray_and_its_report(tmp_path):
    cluster.run("offline", tmp_path, worlds=["streaming", "idle-orders"], n_episodes=20, repeats=1)
    assert "refused" not in set(analysis.load(tmp_path).table("verdicts").verdict)
    statements = " ".join(claim.statement for claim in claims(analysis.load(tmp_path)))
    assert "On the feature worlds" in statements and "no action matters" in statements
    analysis.write_report(tmp_path)
    assert "Feature worlds: shares" in (tmp_path / "report.html").read_text()
