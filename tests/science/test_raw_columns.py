"""`recommend` and `judge` on logs of raw columns, in worlds whose best policy is known."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import shallowplan as sp
from study.advice.fitted.moments import Moments
from study.advice.fitted.planning import Anchors, Planner
from study.advice.fitted.ridge import Prior, action_parts
from tests.support import DATA


def boilers(n_episodes, seed=0, length=10, effect=1.0):
    """Descaling costs 1 and resets the scale, of which a step adds U(0, 1). Each unit above 1.5
    costs 3 in the next step. So a myopic planner never descales."""
    rng = np.random.default_rng(seed)
    scale, steps = rng.uniform(0, 2, n_episodes), []
    for step in range(length):
        descales = rng.random(n_episodes) < 0.25
        reward = -effect * descales - 3 * np.maximum(scale - 1.5, 0) + rng.normal(0, 1, n_episodes)
        columns = {
            "episode": np.arange(n_episodes),
            "step": step,
            "scale": np.where(rng.random(n_episodes) < 0.02, np.nan, scale.round(3)),
            "humidity": rng.normal(50, 10, n_episodes).round(1),
            "site": rng.choice(["north", "south", "east"], n_episodes),
        }
        action = np.where(descales, "descale", "run")
        steps.append(pd.DataFrame(columns | {"action": action, "reward": reward}))
        resets = descales if effect else rng.random(n_episodes) < 0.25
        scale = np.where(resets, 0, scale) + rng.random(n_episodes)
    return pd.concat(steps).sort_values(["episode", "step"], ignore_index=True)


def value(policy, gamma=0.9, n=4000):
    rng, scale, total = np.random.default_rng(1), np.linspace(0, 2, n), 0.0
    for step in range(50):
        usual = rng.random(n) < 0.25
        advice = pd.Series(policy(pd.DataFrame({"scale": scale, "humidity": 50, "site": "east"})))
        descales = np.where(advice.isna(), usual, advice == "descale")
        total -= gamma**step * np.mean(descales + 3 * np.maximum(scale - 1.5, 0))
        scale = np.where(descales, 0, scale) + rng.random(n)
    return total


def threshold(limit):
    return lambda rows: np.where(rows.scale > limit, "descale", "run")


def gain(policy):
    return value(policy) - value(lambda rows: [None] * len(rows))


@pytest.fixture(scope="module")
def log():
    return boilers(300)


@pytest.fixture(scope="module")
def found(log):
    return sp.recommend(log, 0.9)


def test_it_comes_near_the_best_threshold_and_its_bound_holds(found):
    best = max(gain(threshold(limit)) for limit in (1, 1.1, 1.2, 1.3, 1.4))
    assert found.verdict == "better" and found.memory == 1
    assert gain(found.policy) > 0.95 * best
    assert 0 < found.improvement_at_least < gain(found.policy) < found.improvement_at_most
    assert found.importance.column[0] == "scale"
    myopic, *_, objective = found.candidates.itertuples()
    assert myopic.improvement < 0 < objective.low and objective.gain == 0


def test_the_rules_are_plain_and_judged(found, log):
    assert "when scale is" in found.rules.sentences[0] and len(found.rules.sentences) <= 3
    assert gain(found.rules) > 0.9 * gain(found.policy) and found.rules_share > 0.8
    assert found.rules.sentences[0] in str(found)
    again = sp.judge(log, found.rules, 0.9)
    assert again.improvement == found.rules_judgement.improvement
    assert "episodes that did not choose it" in again.notes[-1]


def test_gaps_new_labels_and_far_rows(found):
    rows = pd.DataFrame({"Scale": [0.1, 3, 500, -40, np.inf], "site": "mars", "humidity": np.nan})
    for policy in (found.policy, found.rules):
        assert policy(rows).isna().tolist() == [False, False, True, True, True]
        assert policy(rows)[:2].tolist() == ["run", "descale"]
        assert policy(rows.astype(str)[:4]).equals(policy(rows[:4]))
        assert policy(rows[:0]).empty
        with pytest.raises(sp.InputError, match="needs a column scale"):
            policy(rows.drop(columns="Scale"))
        with pytest.raises(sp.InputError, match="'thick', not a finite number"):
            policy(rows.assign(Scale="thick"))


def test_what_is_written_opens_and_acts_alike(found, log, tmp_path):
    found.write(tmp_path)
    for name, policy in {"policy": found.policy, "rules": found.rules}.items():
        assert sp.load_policy(tmp_path / f"{name}.npz")(log).equals(policy(log))
    stored = json.loads((tmp_path / "recommendation.json").read_text())
    assert stored["policy_table"][0]["rule"] == found.rules.sentences[0]
    assert "Current practice and the policy" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("kind", ["fitted", "rules"])
def test_stored_policies_open(kind):
    policy = sp.load_policy(DATA / "policies" / "format-1" / f"{kind}.npz")
    rows = pd.DataFrame({"scale": [0.3, 2.5], "humidity": 50, "site": "east"})
    assert policy(rows).tolist() == ["run", "descale"]


def test_a_rule_of_the_user_is_judged_on_raw_columns(log):
    def neglect(rows):
        return np.where(rows.scale.between(1, 2.5), "run", None)

    good, bad = (sp.judge(log, policy, 0.9) for policy in (threshold(1.2), neglect))
    assert gain(neglect) < bad.improvement_at_most
    assert (good.verdict, bad.verdict) == ("better", "worse")
    assert good.improvement_at_least < gain(threshold(1.2)) < good.improvement_at_most


def test_a_regressor_of_the_user_is_used_unless_it_loses(log):
    own = sp.recommend(log[:1500], 0.9, regressor=DecisionTreeRegressor(max_depth=4))
    assert own.method == "your regressor" and gain(own.policy) > 0.8 * gain(threshold(1.2))
    assert sp.recommend(log, 0.9, regressor=DummyRegressor).method != "your regressor"
    with pytest.raises(sp.InputError, match="fit and predict"):
        sp.recommend(log, 0.9, regressor=len)
    with pytest.raises(sp.InputError, match="The regressor failed"):
        sp.recommend(log, 0.9, regressor=Ridge(alpha=-1))


@pytest.mark.parametrize(
    ("objective", "last"), [({"steps": 5}, "run"), ({"average": True}, "descale")]
)
def test_other_objectives(log, objective, last):
    found = sp.recommend(log, **objective)
    rows = pd.DataFrame({"scale": 2.5, "humidity": 50, "site": "east", "step": [0, 4]})
    assert found.verdict == "better" and found.policy(rows).tolist() == ["descale", last]


def test_shuffled_transitions_give_the_same_advice(log):
    loose = log[["scale", "action", "reward"]].assign(
        next_scale=log.groupby("episode").scale.shift(-1)
    )
    found = sp.recommend(loose.dropna().sample(frac=1, random_state=0), 0.9)
    assert found.verdict == "better" and gain(found.policy) > 0.9 * gain(threshold(1.2))


def test_a_log_of_arrays_gives_a_policy_for_arrays(log):
    log = log[:1000].fillna(0)
    arrays = {"observations": log[["humidity", "scale"]].to_numpy(), "timeouts": log.step == 9}
    found = sp.recommend(arrays | {"actions": log.action, "rewards": log.reward}, 0.9)
    assert found.policy(np.array([[50, 0.2], [50, 2.5]])).tolist() == ["run", "descale"]


def test_rows_that_repeat_without_noise_leave_the_regression_solvable():
    rng = np.random.default_rng(0)
    kind, action = rng.integers(2, size=(2, 12_000))
    columns = {"kind": kind, "gauge": rng.normal(size=len(kind)), "action": action}
    log = pd.DataFrame(columns | {"reward": 0.1 + (kind == action)})
    found = sp.recommend(log, 1, endings="always", columns={"state": ["kind", "gauge"]})
    assert found.improvement == pytest.approx(0.5, abs=0.02) and (found.policy(log) == kind).all()


def test_only_allowed_actions_are_advised(log):
    found = sp.recommend(log[:600], 0.9, allowed=["run"])
    assert {*found.policy(log).dropna(), *found.rules(log).dropna()} == {"run"}


def test_sharp_edges_and_a_column_that_matters_only_through_the_action():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((4000, 8)), columns=[f"x_{name}" for name in "abcdefgh"])
    helps = ((rows.x_a > 0.7) ^ (rows.x_b > 0.35)).to_numpy()
    treated = rng.random(4000) < 0.5
    reward = (treated - 0.5) * np.where(helps, 2, -2) + rng.normal(size=4000)
    log = rows.assign(action=treated * 1, reward=reward)
    found = sp.recommend(log, 1, endings="always")
    assert found.verdict == "better" and np.mean(found.policy(rows) == helps) > 0.96
    assert set(found.importance.column[:2]) == {"x_a", "x_b"}


def test_earlier_rows_are_used_where_they_help(tmp_path):
    """The right action is the sign of the previous row's signal."""
    rng = np.random.default_rng(0)
    signal, action = rng.normal(size=(300, 8)), rng.integers(2, size=(300, 8))
    before = np.pad(signal[:, :-1], ((0, 0), (1, 0)))
    reward = (2 * action - 1) * np.sign(before) + rng.normal(0, 0.5, signal.shape)
    episode, step = np.indices(signal.shape)
    columns = {"episode": episode, "step": step, "signal": signal, "action": action}
    log = pd.DataFrame({k: v.ravel() for k, v in (columns | {"reward": reward}).items()})
    found = sp.recommend(log, 0.8)
    assert found.verdict == "better" and found.memory > 1
    found.policy.save(tmp_path / "policy.npz")
    advice = sp.load_policy(tmp_path / "policy.npz")(
        log.sample(frac=1, random_state=0)
    ).sort_index()
    assert np.mean((advice == (before > 0).ravel())[log.step > 0]) > 0.95
    with pytest.raises(sp.InputError, match="Give it those rows"):
        found.policy(log[["signal"]])


def test_no_gain_is_claimed_where_a_sharp_rule_confounds_the_log():
    """The action is idle. A logger who knew the good rows makes it look valuable."""
    verdicts = []
    for seed in range(3):
        log = boilers(150, seed, effect=0)
        is_good = (log.humidity > 55) & (log.site == "north")
        follows = np.random.default_rng(seed).random(len(log)) < 0.9
        log = log.assign(
            action=np.where(is_good == follows, "x", "y"), reward=log.reward + 9 * is_good
        )
        assert log.groupby("action").reward.mean().diff().iloc[-1] < -2
        verdicts.append(sp.recommend(log, 0.9).verdict)
        verdicts.append(sp.judge(log, lambda rows: "x", 0.9).verdict)
    assert "better" not in verdicts


def test_an_action_that_was_never_taken_in_a_region_is_not_advised_there(log):
    kept = log[~((log.action == "descale") & (log.humidity > 55))].drop(columns=["episode", "step"])
    kept = kept.assign(reward=kept.reward + 5 * (kept.action == "descale"))
    found = sp.recommend(kept, 1, endings="always")
    rows = pd.DataFrame({"scale": 1.0, "humidity": [45, 65], "site": "east"})
    assert found.policy(rows).tolist() == ["descale", "run"]
    assert sp.judge(kept, lambda rows: "descale", 1, endings="always").unsupported_share > 0.2


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log[:35],
        lambda log: log[:400].assign(reward=1.0),
        lambda log: log[:400].assign(action="run"),
        lambda log: log[:400].assign(reward=log.reward * 1e150, scale=log.scale * 1e-150),
        lambda log: log[:400].assign(
            action=log.humidity.sample(frac=1, random_state=0).to_numpy()[:400]
        ),
    ],
)
def test_odd_logs_get_an_answer(log, change):
    found = sp.recommend(change(log), 0.9, columns={"state": ["scale", "site"]})
    assert np.isfinite([found.improvement, found.improvement_at_least]).all()
    assert found.verdict != "better" or found.logged_value < -1e150  # Only there is a real gain.
    json.dumps(found.to_json())


def test_planning_on_indicators_is_value_iteration():
    """With one feature for each state and no penalty, the regression is the empirical model."""
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(4), (2, 4)), rng.random((2, 4))
    features = np.eye(4)
    features[:, 0] = 1
    feature, contrast = np.divmod(np.arange(8), 2)
    vast = np.array([1e9])
    prior = Prior(4, action_parts(np.arange(2)), feature, contrast, np.zeros(8, int), vast, vast)
    moments = Moments(
        np.array([features.T @ features] * 2), features.T @ P @ features, R @ features
    )
    rows = np.tile(features, (5000, 1)).astype(np.float32)
    anchors = Anchors(rows, np.full((2, len(rows)), 0.5), np.ones((2, len(rows)), bool))
    scores, _ = Planner(prior, moments, anchors).plan(0.9, 100, (0, 1))
    Q = np.zeros((2, 4))
    for _ in scores:
        Q = R + 0.9 * P @ Q.max(axis=0)
    assert len(scores) > 3 and scores[-1] @ features.T == pytest.approx(Q, abs=1e-3)
