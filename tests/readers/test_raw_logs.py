"""Logs of raw columns, against the simulation that they were made from."""

import re

import numpy as np
import pandas as pd
import pytest

import study
from study.advice.logs.reading import read_for
from study.planning.objective import Objective
from study.readers.logs import UNKNOWN, observations, read_log
from study.readers.side_tables import read_allowed

RAW = ["wear", "load", "site"]
NEXT = [f"next_{name}" for name in RAW]


def machines(n_episodes=60, length=12, seed=0):
    """Wear grows with the load until a service. A worn machine may fail, which ends the episode."""
    rng = np.random.default_rng(seed)
    rows = []
    for episode in range(n_episodes):
        wear, load, site = (
            rng.random() / 10,
            rng.random(),
            str(rng.choice(["east", "west", "dock"])),
        )
        for step in range(length):
            chance = 0.15 + 0.4 * (wear > 0.5)
            serves = rng.random() < chance
            after = wear * (1 - 0.3 * serves) + load * rng.random() / 3, rng.random(), site
            ends = rng.random() < after[0] / 10
            reward = 5 - wear - serves + rng.normal()
            action = ("service", chance) if serves else ("run", 1 - chance)
            flags = ends, step == length - 1 and not ends
            rows.append((episode, step, wear, load, site, *action, reward, *after, *flags))
            wear, load, site = after
            if ends:
                break
    names = ["episode", "step", *RAW, "action", "propensity", "reward", *NEXT]
    return pd.DataFrame(rows, columns=[*names, "terminated", "truncated"]).round(4)


FULL = machines()
PLAIN = FULL.drop(columns=[*NEXT, "propensity"])
NOISE = np.random.default_rng(1).normal(size=(12, len(FULL)))
SERVES = FULL.action == "service"


def question(table, **options):
    with pytest.raises(study.InputError) as caught:
        read_log(table, **options)
    return str(caught.value)


def check(log, table, is_known):
    """The log holds the table's steps, and their next states wherever they are known."""
    own = np.arange(len(table))
    assert log.is_raw and log.state_names == ["any"] and not log.state.any()
    assert log.state_columns == tuple(RAW) and log.reward.tolist() == table.reward.tolist()
    successor = np.select([table.terminated, is_known], [1, 0], UNKNOWN)
    assert log.successor.tolist() == successor.tolist()
    assert log.observations.iloc[own].to_numpy().tolist() == table[RAW].to_numpy().tolist()
    following = log.observations.iloc[log.next_observation[successor == 0]]
    assert following.to_numpy().tolist() == table[NEXT][successor == 0].to_numpy().tolist()
    assert np.array_equal(log.next_observation[successor != 0], own[successor != 0])


def test_rows_lead_to_the_next_row_or_to_their_next_columns():
    check(read_log(PLAIN.sample(frac=1, random_state=0)), FULL, ~FULL.truncated)
    check(read_log(PLAIN, columns={"state": RAW}), FULL, ~FULL.truncated)
    log = read_log(FULL)
    check(log, FULL, True)
    assert len(log.observations) == len(FULL) + FULL.truncated.sum()
    loose = FULL.drop(columns=["episode", "step"]).sample(frac=1, random_state=0)
    check(log := read_log(loose), loose, True)
    assert not log.is_ordered
    assert "next_site" in question(loose.drop(columns="next_site"))


def closed():
    last = FULL[FULL.terminated | FULL.truncated]
    closing = last[["episode"]].assign(step=last.step + 1, **{x: last[f"next_{x}"] for x in RAW})
    return pd.concat([PLAIN, closing]).sort_values(["episode", "step"])


def test_closing_rows_and_resets():
    table = closed()
    for name in ("terminated", "truncated"):
        table[name] = table[name].shift(fill_value=False)
    check(read_log(table.drop(columns=["episode", "step"])), FULL, True)
    resets = closed().fillna({"action": "run", "reward": 0}).drop(columns=["episode", "step"])
    check(read_log(resets.iloc[:-1]), FULL, ~FULL.truncated)
    unpaid = FULL.assign(reward=0.0 + FULL.terminated)
    check(read_log(unpaid.drop(columns=["episode", "step"])), unpaid, True)


def test_todays_questions_are_still_asked():
    late = PLAIN.assign(reward=PLAIN.groupby("episode").reward.shift(fill_value=0))
    assert "--reward-is previous" in question(late)
    mixed = PLAIN.assign(load=pd.Series(NOISE[0]).groupby(PLAIN.episode).cumsum())
    mixed = mixed.sort_values("step", kind="stable")[["episode", *RAW, "action", "reward"]]
    shuffled = np.random.default_rng(0).permutation(60)[mixed.episode]
    mixed = mixed.assign(episode=shuffled).rename(columns={"episode": "pump"})
    assert "--column episode=pump" in question(mixed)
    unmarked = read_log(PLAIN.drop(columns=["terminated", "truncated"]))
    assert [each.endings for each in (unmarked, *unmarked.other_readings)] == ["early", "cut"]


def test_arrays():
    arrays = {"observations": FULL[RAW[:2]].to_numpy(np.float32), "actions": FULL.load * 2}
    arrays |= {"rewards": FULL.reward, "terminals": FULL.terminated, "timeouts": FULL.truncated}
    for more in ({}, {"next_observations": FULL[NEXT[:2]].to_numpy()}):
        log = read_log(arrays | more)
        assert log.is_raw and log.n_actions == 5 and log.episode.tolist() == FULL.episode.tolist()
        known = log.successor == 0
        assert known.tolist() == (~FULL.terminated & (bool(more) | ~FULL.truncated)).tolist()
        assert np.allclose(
            log.observations.iloc[log.next_observation[known]], FULL[NEXT[:2]][known]
        )


def test_a_file_as_a_spreadsheet_saves_it(tmp_path):
    gaps = dict(enumerate(["NA", "NULL", "", "inf", "-"]))
    text = PLAIN.assign(wear=[gaps.get(i, str(x).replace(".", ",")) for i, x in PLAIN.wear.items()])
    path = tmp_path / "log.csv"
    path.write_text("Log of state, action and reward\n\n" + text.to_csv(sep=";", decimal=","))
    wear = read_log(path).observations.wear
    assert np.array_equal(wear, PLAIN.wear.mask(PLAIN.index < 5), equal_nan=True)
    path.write_text(path.read_text().replace("NULL", "broken"))
    assert "line 5, the wear is 'broken'" in question(path)


def test_columns_that_cannot_serve_new_rows():
    n = len(PLAIN)
    useless = {
        "Unnamed: 0": np.arange(n),
        "memo": [f"note {i * 7 % n}" for i in range(n)],
        "serial": [f"S{i}" for i in PLAIN.episode],
        "order_id": np.arange(n) * 7 % 101,
        "seen": pd.date_range("2025-01-01", periods=n).strftime("%d/%m/%Y"),
        "plant": "Leeds",
        "spare": np.nan,
    }
    log = read_log(PLAIN.assign(**useless))
    assert log.state_columns == tuple(RAW) and log.unused_columns == tuple(useless)
    assert "wear, load, site" in log.notes[0] and all(name in log.notes[1] for name in useless)
    assert "no column state" in question(PLAIN.drop(columns=RAW))
    assert "no column state" in question(PLAIN.drop(columns=RAW).assign(**useless))
    assert "--column action=" in question(PLAIN.rename(columns={"action": "job"}))


@pytest.mark.parametrize("name", ["duration", "prob", "time", "cost", "sp"])
def test_a_raw_column_with_the_name_of_a_role(name):
    table = PLAIN.drop(columns=["step", "episode"]).rename(columns={"load": name})
    assert name in question(table)
    assert read_log(table, columns={"before": name}).state_columns == ("wear", name, "site")


def test_a_state_of_the_usa():
    table = PLAIN.assign(state=np.array(["TX", "NY"])[PLAIN.episode % 2])
    assert "--column state= with no name" in question(table)
    assert read_log(table, columns=["state="]).state_columns == (*RAW, "state")
    assert read_log(table, columns=["state=state"]).state_names == ["NY", "TX"]
    assert "a may be the action" in question(PLAIN.rename(columns={"action": "job", "load": "a"}))


def test_which_logs_are_tables():
    coarse = PLAIN.assign(wear=PLAIN.wear > 0.5, load=(PLAIN.load * 3).astype(int))
    log = read_log(coarse)
    assert not log.is_raw and log.state_names[log.state[0]][1:] == tuple(coarse.loc[0, RAW[1:]])
    assert not read_log(PLAIN, bins=3).is_raw
    ids = PLAIN.drop(columns=RAW).assign(state=np.arange(len(PLAIN)))
    assert "hardly repeat" in question(ids)
    assert read_log(ids.rename(columns={"state": "miles"}), columns=["state=miles"]).is_raw


def test_side_tables():
    objective, rounded = Objective.of(0.9, False, None), PLAIN.drop(columns=RAW[1:])
    rounded["wear"] = (rounded.wear * 200).round() / 200
    assert read_allowed(["run"], read_for(objective, rounded, None, None, ["run"])).tolist() == [
        [1, 0]
    ]
    assert read_for(objective, rounded, None, None).is_raw
    assert not read_for(objective, rounded, None, None, {0.5: ["run"]}).is_raw
    with pytest.raises(study.InputError, match="Known rewards by state need states that repeat"):
        read_for(objective, PLAIN, {(0.5, "run"): 1}, None)
    with pytest.raises(study.InputError, match="Give one list of actions"):
        read_allowed({"any": ["run"]}, read_log(PLAIN))


@pytest.mark.parametrize("limit", ["MAX_RAW_COLUMNS", "MAX_RAW_ROWS", "MAX_RAW_CELLS"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(observations, limit, 2)
    assert "raw columns" in question(PLAIN)


LEAKS = {
    "unitsSold": NOISE[0],
    "noisy": FULL.reward + NOISE[1] / 3,
    "grade": np.where(FULL.reward > 4, "good", "poor"),
    "bill": 1 + 9 * SERVES + NOISE[2] / 5,
    "fitter": np.where(SERVES, np.where(NOISE[3] > 0, "Ann", "Bo"), None),
    "reading": FULL.next_wear + NOISE[4] / 1000,
    "shift": FULL.next_load - FULL.load,
    "broke": FULL.terminated,
    "doomed": FULL.groupby("episode").terminated.transform("any"),
    "lifetime": FULL.groupby("episode").reward.transform("sum"),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_asked_about(name):
    assert f"--column after={name}." in question(PLAIN.assign(**{name: LEAKS[name]}))


def test_a_column_that_reacts_to_the_action_shows_against_propensities():
    table = machines(200).drop(columns=NEXT)
    table["heat"] = 2 * (table.action == "run") + np.random.default_rng(0).normal(size=len(table))
    assert "--column after=heat." in question(table, propensity_of="taken")


def test_one_question_names_every_leak_and_the_answer_settles_it():
    leaks = {name: LEAKS[name] for name in ("unitsSold", "noisy", "fitter")}
    table = PLAIN.assign(**leaks, twin=leaks["noisy"] * 3)
    names = re.search(r"after=([\w,]+)", question(table))[1]
    assert names.split(",") == [*leaks, "twin"]
    log = read_log(table, columns={"after": names})
    assert log.state_columns == tuple(RAW) and {*leaks} < {*log.later_columns}
    for columns in ({"before": names}, {"state": [*RAW, *leaks, "twin"]}):
        assert read_log(table, columns=columns).state_columns == (*RAW, *leaks, "twin")


def test_what_is_known_of_the_past_is_no_leak():
    by_episode = PLAIN.groupby("episode")
    innocent = {
        "twin": PLAIN.wear * 9 + NOISE[0] / 100,
        "earlier": by_episode.wear.shift(),
        "prev_load": by_episode.load.shift(fill_value=0),
        "last_revenue": by_episode.reward.shift(),
        "job": by_episode.action.shift(),
        "takings": by_episode.reward.cumsum() - PLAIN.reward,
        "days_left": 12 - PLAIN.step,
    }
    table = PLAIN.assign(**innocent, terminated=PLAIN.terminated | PLAIN.truncated)
    assert read_log(table).state_columns == (*RAW, *innocent)
    by_rule = PLAIN.assign(action=PLAIN.load > 0.5, reward=-((PLAIN.wear - 0.5) ** 2))
    assert read_log(by_rule).state_columns == tuple(RAW)
