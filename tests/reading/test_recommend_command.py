"""`shallowplan recommend`, as its users read it."""

import json

import numpy as np
import pandas as pd
import pytest

from shallowplan.cli import main
from tests.support import DATA, EXAMPLES, refusal


def said(capsys, *arguments):
    assert main(["recommend", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_the_decision_comes_first(capsys):
    better = said(capsys, EXAMPLES / "machine_log.csv")
    assert better.startswith("Switch to the policy below")
    assert "assuming that the log holds everything" in better.split(". ")[0]
    assert "assuming" not in said(capsys, EXAMPLES / "machine_log.csv", "--randomised")
    unproven = said(capsys, DATA / "one_lucky_patient.csv")
    assert unproven.startswith("Keep the current policy")
    assert "rare_drug in sick (1 so far)" in unproven
    assert "not Markov" in said(capsys, DATA / "aliased_confounded.csv")


def test_out_writes_the_policy_as_text_that_no_spreadsheet_runs(capsys, tmp_path):
    log = pd.DataFrame({"action": ["=cheap", "<b>dear"] * 150, "cost": [1, 2] * 150})
    log.assign(state="@desk", next_state="@desk").to_csv(tmp_path / "log.csv", index=False)
    out = tmp_path / "advice"
    answer = json.loads(said(capsys, tmp_path / "log.csv", "--average", "--json", "--out", out))
    assert (answer["value"], answer["logged_value"]) == pytest.approx((1, 1.5), abs=0.01)
    assert json.loads((out / "recommendation.json").read_text()) == answer
    (row,) = pd.read_csv(out / "policy.csv").to_dict("records")
    assert (row["state"], row["action"], row["support"]) == ("'@desk", "'=cheap", 150)
    assert "<b>dear" not in (out / "report.html").read_text()
    said(capsys, tmp_path / "log.csv", "--out", out)
    assert "another log" in refusal(capsys, "recommend", DATA / "cut_off.csv", "--out", out)


def test_rewards_and_allowed_actions_come_from_files(capsys, tmp_path):
    (tmp_path / "rewards.csv").write_text("state,action,reward\nok,idle,5\n")
    (tmp_path / "allowed.csv").write_text("state,action\nok,overhaul\n")
    for option, action in (("rewards", "idle"), ("allowed", "overhaul")):
        file = tmp_path / f"{option}.csv"
        answer = json.loads(said(capsys, DATA / "cut_off.csv", f"--{option}", file, "--json"))
        assert (answer["policy"] or answer["unproven_guess"]) == {"ok": action}


@pytest.mark.parametrize("name", ["short_names", "d4rl_names", "trajectory_no_next", "shifted_nan"])
def test_logs_as_they_are_exported_give_the_right_policy(capsys, name):
    answer = json.loads(said(capsys, DATA / f"{name}.csv", "--json"))
    assert set(answer["policy"].values()) == {1}


def test_a_warehouse_export_takes_one_command(capsys, tmp_path):
    columns = "state=fresh,mid,old", "action=order_qty", "episode=site_id"
    options = [part for column in columns for part in ("--column", column)]
    log = DATA / "warehouse.csv"
    answer = json.loads(said(capsys, log, *options, "--average", "--json", "--out", tmp_path))
    assert answer["logged_value"] == pytest.approx(pd.read_csv(log).cost.mean(), rel=0.02)
    assert list(pd.read_csv(next(tmp_path.glob("*.csv"))))[:4] == ["fresh", "mid", "old", "action"]


def test_continuous_states_are_binned_on_request(capsys, tmp_path):
    rng = np.random.default_rng(0)
    level = rng.random(600)
    action = rng.integers(2, size=600)
    log = pd.DataFrame({"state": level, "action": action, "reward": 1 * (action == (level > 0.5))})
    log.to_csv(tmp_path / "log.csv", index=False)
    answer = json.loads(said(capsys, tmp_path / "log.csv", "--bins", "state=0.5", "--json"))
    assert answer["policy"] == {"below 0.5": 0, "0.5 or more": 1}


def test_slow_work_shows_progress_and_quick_work_does_not(capsys, monkeypatch):
    monkeypatch.setattr("cluster.progress._QUIET_SECONDS", 0)
    assert main(["recommend", str(DATA / "cut_off.csv")]) == 0
    assert "recommend: 16/16 fits" in capsys.readouterr().err
    monkeypatch.setattr("cluster.progress._QUIET_SECONDS", 3600)
    assert main(["recommend", str(DATA / "cut_off.csv")]) == 0
    assert capsys.readouterr().err == ""


def test_nothing_that_is_written_after_unproven_passes_for_an_approved_policy(capsys, tmp_path):
    log = EXAMPLES / "machine_log.csv"
    said(capsys, log, "--out", tmp_path)
    assert {"policy.npz", "policy.csv"} <= {file.name for file in tmp_path.iterdir()}
    (tmp_path.parent / "idle.csv").write_text("state,action\nworn,run\nfailing,run\nbroken,wait\n")
    said(capsys, log, "--out", tmp_path, "--allowed", tmp_path.parent / "idle.csv")
    assert not list(tmp_path.glob("policy*"))
    answer = json.loads((tmp_path / "recommendation.json").read_text())
    assert answer["verdict"] != "better" and answer["policy"] is answer["policy_table"] is None
    assert main(["apply", str(tmp_path / "unproven_guess.npz"), str(log)]) == 0
    out, err = capsys.readouterr()
    assert "unproven_action" in out.splitlines()[0] and "not shown to be better" in err


@pytest.mark.parametrize(
    ("name", "options", "policy", "value"),
    [
        ("post_step_aligned", [], {"lo": "offer", "hi": "hold"}, 298),
        ("post_step", ["--state-is", "after"], {"lo": "offer", "hi": "hold"}, 298),
        ("action_NA", [], {"lo": "high", "hi": "high"}, None),
        ("timeline_by_time", [], {"fresh": "wait", "tired": "wait"}, 500),
        ("slots", ["--column", "state=segment"], {"u": 0, "v": 2}, None),
    ],
)
def test_an_exported_log_gets_the_right_verdict(capsys, name, options, policy, value):
    answer = json.loads(said(capsys, DATA / f"{name}.csv", *options, "--json"))
    assert (answer["verdict"], answer["policy"]) == ("better", policy)
    assert value is None or answer["value"] == pytest.approx(value, rel=0.05)


def test_a_long_step_is_worth_less_by_the_day_than_by_the_row(capsys):
    log = DATA / "jobs_irregular_dates.csv"
    assert "--per" in refusal(capsys, "recommend", log)
    by_day, by_row = (json.loads(said(capsys, log, "--per", p, "--json")) for p in ("day", "row"))
    assert set(by_day["policy"].values()) == {"quick"} != set(by_row["policy"].values())
    assert by_day["value"] == pytest.approx(300, rel=0.05)


def test_loose_transitions_have_no_episodes_to_count(capsys, tmp_path):
    log = pd.read_csv(EXAMPLES / "machine_log.csv").drop(columns=["episode", "step"])
    log.sample(frac=1, random_state=0).to_csv(tmp_path / "loose.csv", index=False)
    assert "these 600 steps show" in said(capsys, tmp_path / "loose.csv", "--out", tmp_path / "out")
    answer = json.loads(said(capsys, tmp_path / "loose.csv", "--json"))
    assert (answer["n_episodes"], answer["markov"]) == (None, "untested")
