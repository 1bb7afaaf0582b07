"""Logs as they are exported, against the trajectories that they were made from."""

import json

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import study
from study.readers.logs import UNKNOWN, read_log
from study.readers.side_tables import read_allowed, read_rewards
from tests.support import DATA, shared

END = "end"
CUT = "cut"


def walks(seed=0, n_episodes=12, length=9, ending=0.1):
    """A walk on a ring. An episode ends by chance, or times out."""
    rng = np.random.default_rng(seed)
    rows = []
    for episode in range(n_episodes):
        state = rng.integers(6)
        for step in range(length):
            action = rng.integers(2)
            following = (state + action + rng.integers(2)) % 6
            ends = rng.random() < ending
            timed_out = step == length - 1 and not ends
            rows.append((episode, step, state, action, state / 4, following, ends, timed_out))
            state = following
            if ends:
                break
    names = "episode step state action reward next_state terminated truncated"
    return pd.DataFrame(rows, columns=names.split())


def steps_of(log):
    inner = np.diff(log.episode) == 0
    assert np.array_equal(log.successor[:-1][inner], log.state[1:][inner])
    assert log.episode[0] == 0 and set(np.diff(log.episode)) <= {0, 1}
    names = [*log.state_names, END, CUT]
    columns = zip(log.state, log.action, log.reward, log.successor, strict=True)
    return [(names[s], log.action_names[a], r, names[t]) for s, a, r, t in columns]


def expected(frame, cut=None):
    following = frame.next_state.astype(object).mask(frame.terminated, END)
    following = following if cut is None else following.mask(cut, CUT)
    return list(zip(frame.state, frame.action, frame.reward, following, strict=True))


def simple(**columns):
    return pd.DataFrame({"action": 0, "reward": 0} | columns)


FULL = walks()
NO_NEXT = FULL.drop(columns="next_state")


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sets(st.sampled_from(["next_state", "episode", "step"])))
def test_whatever_columns_are_left_give_the_trajectories(seed, absent):
    full = walks(seed)
    table = full.drop(columns=list(absent))
    if not absent & {"episode", "step"}:
        table = table.sample(frac=1, random_state=seed % 100)
    log = read_log(table)
    assert steps_of(log) == expected(full, full.truncated if "next_state" in absent else None)
    assert log.episode.tolist() == log.unit.tolist() == full.episode.tolist()
    assert log.step.tolist() == full.step.tolist()
    assert log.is_ordered and log.time is None and not log.other_readings


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_a_warehouse_in_one_call(tmp_path, suffix):
    table = pd.DataFrame(
        {
            "Site ID": "site " + FULL.episode.astype(str).str.zfill(2),
            "timestamp": pd.Timestamp("2025-01-28") + pd.to_timedelta(FULL.step, "D"),
            "fresh": FULL.state // 2,
            "old": FULL.state % 2,
            "order_qty": FULL.action,
            "cost": -FULL.reward,
        }
    )[::-1]
    path = tmp_path / f"log.{suffix}"
    getattr(table, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
    columns = ["state=fresh,old", "action=order_qty", "episode=site_id"]
    log = read_log(path, columns=columns, endings="cut")
    assert steps_of(log) == [
        (divmod(s, 2), a, r, t if t == CUT else divmod(t, 2))
        for s, a, r, t in expected(FULL, FULL.terminated | FULL.truncated)
    ]
    assert log.is_dated and log.time.tolist() == (86_400 * FULL.step).tolist()
    assert log.is_cost and log.state_columns == ("fresh", "old")


def test_next_states_of_several_columns_are_found_by_name():
    table = FULL.assign(x=FULL.state // 2, y=FULL.state % 2).drop(columns=["state", "next_state"])
    table = table.assign(y_next=FULL.next_state % 2, next_x=FULL.next_state // 2)
    log = read_log(table, columns={"state": ["x", "y"]})
    assert [row[3] for row in steps_of(log)] == [
        t if t == END else divmod(t, 2) for *_, t in expected(FULL)
    ]


def test_the_arrays_of_d4rl_and_d3rlpy(tmp_path):
    arrays = {
        "observations": np.column_stack(divmod(FULL.state, 2)).astype("float32"),
        "actions": FULL.action.to_numpy()[:, None],
        "rewards": FULL.reward.to_numpy("float32"),
        "terminals": FULL.terminated.to_numpy("float32"),
        "timeouts": FULL.truncated.to_numpy(),
        "infos/goal": np.zeros(3),
        "weather": np.arange(len(FULL)),
    }
    np.savez(tmp_path / "log.npz", **arrays)
    for source in (arrays, tmp_path / "log.npz"):
        log = read_log(source)
        assert [row[0] for row in steps_of(log)] == [divmod(s, 2) for s in FULL.state]
        assert log.episode.tolist() == FULL.episode.tolist()
        assert "Ignored array: infos/goal." in log.notes
        assert (log.successor == UNKNOWN).tolist() == FULL.truncated.tolist()
        assert log.unused_columns == ("weather",)
        assert log.column("weather").tolist() == list(range(len(FULL)))
    assert read_log(arrays, columns={"state": "observations[1]"}).state_names == [0, 1]
    with pytest.raises(study.InputError, match="one element for each step, but"):
        read_log(arrays | {"rewards": np.zeros(3)})


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_a_data_set_that_minari_wrote(tmp_path, storage):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    two, three = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(3)
    data = MinariStorage.new(
        tmp_path / "data", gymnasium.spaces.Tuple([three, two]), two, data_format=storage
    )
    data.update_metadata({"dataset_id": "ring-v0", "minari_version": minari.__version__})
    data.update_episodes(
        EpisodeBuffer(
            observations=divmod(np.append(rows.state, rows.next_state.iloc[-1]), 2),
            actions=rows.action.to_numpy(),
            rewards=rows.reward.tolist(),
            terminations=rows.terminated.tolist(),
            truncations=rows.truncated.tolist(),
        )
        for _, rows in FULL.groupby("episode")
    )
    for source in (tmp_path, minari.MinariDataset(data)):
        log = read_log(source)
        assert steps_of(log) == [
            (divmod(s, 2), a, r, t if t == END else divmod(t, 2)) for s, a, r, t in expected(FULL)
        ]
        assert log.episode.tolist() == FULL.episode.tolist()


def test_a_minari_folder_cannot_name_code_to_run(tmp_path):
    (tmp_path / "metadata.json").write_text(json.dumps({"env_spec": "{}"}))
    with pytest.raises(study.InputError, match="lacks the observation_space"):
        read_log(tmp_path)


@pytest.mark.parametrize("word", ["", "NA", "NULL"])
def test_a_shifted_column_is_empty_at_each_cut(tmp_path, word):
    table = walks(ending=0)[["state", "action", "reward", "episode", "terminated"]]
    table["next_state"] = table.groupby("episode").state.shift(-1)
    table.drop(columns=["episode", "terminated"]).to_csv(tmp_path / "l.csv", na_rep=word)
    assert steps_of(read_log(tmp_path / "l.csv")) == expected(table, table.next_state.isna())


def test_a_closing_row_gives_the_last_next_state():
    last = FULL.groupby("episode").tail(1)
    closing = last[["episode", "terminated"]].assign(state=last.next_state, step=last.step + 1)
    table = pd.concat([NO_NEXT.drop(columns="truncated").assign(terminated=False), closing])
    log = read_log(table)
    assert steps_of(log) == expected(FULL) and not log.notes


def test_unnamed_episodes_that_overlap_in_time_are_not_interleaved():
    full = walks(ending=0)
    table = unmarked(full).drop(columns="episode").assign(timestamp=100 * full.step + full.episode)
    assert steps_of(read_log(table)) == expected(full, full.truncated)


def test_a_missing_row_is_no_transition():
    log = read_log(simple(state=list("abcde"), step=[0, 1, 2, 4, 5], episode=0, terminated=False))
    assert [t for *_, t in steps_of(log)] == ["b", "c", CUT, "e", CUT]
    assert log.episode.tolist() == [0, 0, 0, 1, 1]
    assert log.step.tolist() == [0, 1, 2, 4, 5] and not log.unit.any()


@pytest.mark.parametrize("frequency", ["B", "MS"])
def test_weekends_and_short_months_are_no_gaps(frequency):
    dates = pd.date_range("2025-01-01", periods=40, freq=frequency)
    assert len(read_log(simple(state=np.arange(40) % 3, date=dates)).first_rows) == 1


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y", "%Y%m%d"])
def test_dates_as_people_write_them(form):
    dates = pd.date_range("2024-12-20", periods=30).strftime(form)
    table = simple(state=np.arange(30) % 7, date=dates).sample(frac=1, random_state=0)
    assert read_log(table).state.tolist() == (np.arange(30) % 7).tolist()


@pytest.mark.parametrize("stay", [0, 0.9])
def test_loose_transitions_are_no_trajectories(stay):
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(601) >= stay) % 4
    table = simple(state=state[:-1], next_state=state[1:], action=rng.integers(2, size=600))
    assert read_log(table).is_ordered
    for loose in (table.sort_values(["state", "action"]), table.sample(frac=1, random_state=0)):
        log = read_log(loose)
        assert not log.is_ordered and log.episode.tolist() == list(range(600))


def test_loose_transitions_may_have_any_other_columns():
    table = FULL.assign(step="early", episode=None).sort_values("state")
    assert steps_of(read_log(table)) == expected(table)


def unmarked(frame):
    return frame[["episode", "state", "action", "reward"]]


def test_bins_by_count_and_by_edges():
    level = np.random.default_rng(0).random(401)
    table = simple(state=level[:-1], next_state=level[1:], action=np.arange(400) % 9)
    assert read_log(table).is_raw
    log = read_log(table, bins=4)
    assert np.allclose(np.bincount(log.state), 100, atol=10) and log.n_actions == 9
    for bins in ({"state": [0.25, 0.5]}, ["State=0.25,0.5"]):
        log = read_log(table, bins=bins)
        assert log.state_names == ["below 0.25", "[0.25, 0.5)", "0.5 or more"]
        assert log.successor.tolist() == np.digitize(level[1:], [0.25, 0.5]).tolist()
    log = read_log(table.assign(state=0, next_state=0, action=level[1:]))
    assert log.action.tolist() == np.digitize(level[1:], log.edges["action"]).tolist()
    assert "action was cut into 5 bins." in log.notes
    with pytest.raises(study.InputError, match="The actions hardly repeat"):
        read_log(table.assign(state=0, next_state=0, action=[f"a{i}" for i in range(400)]))


def test_bins_need_no_next_state_where_every_episode_ends():
    log = read_log(simple(state=[0.5, 1.5], next_state=None, terminated=True), bins={"state": [1]})
    assert [row[::3] for row in steps_of(log)] == [("below 1", END), ("1 or more", END)]


def test_a_float32_on_an_edge_is_in_the_bin_of_its_decimal():
    log = read_log(simple(state=np.float32([0.7, 0.6, 0.7])), bins={"state": [0.7]})
    assert steps_of(log)[0][0] == "0.7 or more"


def test_a_value_that_fills_a_bin_has_it_alone():
    doses = np.append(np.zeros(70), np.linspace(1, 2, 30))
    log = read_log(simple(state=0, next_state=0, action=doses), bins={"action": 2})
    assert log.action_names == ["below 1", "1 or more"]


def test_rewards_may_be_left_to_a_side_table():
    table = FULL.drop(columns="reward")
    assert np.isnan(read_log(table, rewards_optional=True).reward).all()
    with pytest.raises(study.InputError, match="no column reward"):
        read_log(table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (FULL, {"columns": {"acton": "action"}}, "Did you mean 'action'"),
        (FULL, {"columns": {"action": "qty"}}, "no column qty"),
        (FULL, {"columns": ["action"]}, "needs a name and a value"),
        (FULL, {"columns": {"state": "state,step"}}, "2 columns and the next state has 1"),
        (FULL, {"bins": {"stat": 3}}, "Did you mean 'state'"),
        (FULL, {"bins": {"state": [2, 1]}}, "ascending order"),
        (
            pd.concat([NO_NEXT[::-1]] * 2),
            {},
            r"time \(step\) repeats within an episode",
        ),
        (unmarked(FULL).drop(columns="episode").sort_values("state"), {}, "grouped by state"),
        (simple(state=[1, 2, 1], episode=[0, None, 0]), {}, "row 2, the episode is empty"),
        (simple(state=[1, 2], date=["01/02/2025", "02/01/2025"]), {}, "day or the month first"),
        (simple(state=[1, 2], date=["2025-01-01", "soon"]), {}, "row 2, the step 'soon' is no"),
        (simple(state=[1, 2, 1, 2], t=[20.5, 3.1, 7.7, 7.9]), {}, "not in order of t"),
        (simple(state=[1, 2], action=[0, None], reward=1), {}, "reward, but the action is empty"),
        (simple(state=[1], truncated=True), {}, "No row has a next state"),
        (FULL, {"endings": "ends"}, "Did you mean 'end'"),
        (FULL, {"state_is": "after"}, "has next states"),
        (FULL, {"columns": ["state=state", "after=state"]}, "must be known before the action"),
        (unmarked(FULL), {"per": "day"}, "needs the length of each step"),
        (simple(state=[1, 2, 1], reward=[1, 2, None]), {}, "row 3, the reward is empty"),
        (simple(state=[1, 2], action=None), {}, "No row has an action"),
        ([1, 2], {}, "A log is a"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(table, options, message):
    with pytest.raises(study.InputError, match=message):
        read_log(table, **options)


@pytest.mark.parametrize(
    ("name", "n_rows", "n_episodes"),
    [
        ("one_lucky_patient", 101, 101),
        ("cut_off", 406, 1),
        ("aliased_confounded", 5000, 76),
        ("short_names", 300, 1),
        ("d4rl_names", 300, 1),
        ("trajectory_no_next", 300, 6),
        ("shifted_nan", 300, 6),
        ("bus_engines", 4292, 37),
    ],
)
def test_exported_logs(name, n_rows, n_episodes):
    log = read_log(shared(f"logs/{name}.csv") if name == "bus_engines" else DATA / f"{name}.csv")
    assert (len(steps_of(log)), len(log.first_rows), log.is_ordered) == (n_rows, n_episodes, True)


def shelf():
    table = {"x": [1, 1, 2, 1], "y": ["dry", "wet", "dry", "dry"], "qty": [0, 5, 0, 5], "cost": 1}
    return read_log(pd.DataFrame(table), columns={"state": "x,y", "action": "qty"})


def test_known_rewards_in_every_form(tmp_path):
    (tmp_path / "r.csv").write_text("x;y;qty;cost\n1;Wet;5;2,5\n9;dry;5;1\n2;dry;0;\n")
    series = pd.Series([2.5], pd.MultiIndex.from_tuples([(1, "wet", 5)]), name="cost")
    one_column = pd.DataFrame({"state": ["(1, 'wet')"], "action": 5.0, "reward": -2.5})
    log = shelf()
    for source in (tmp_path / "r.csv", series, one_column, {((1, "wet"), 5): -2.5}):
        known = read_rewards(source, log)
        assert known[1, 1] == -2.5 and np.isnan(known).sum() == 5
    assert "does not have: 1, first on line 3." in log.notes[-1]


def test_arrays_go_by_id():
    log = read_log(simple(state=[1, 3], next_state=[3, 1], action=[0, 2]))
    array = np.arange(12).reshape(4, 3)
    assert read_rewards(array, log).tolist() == [[3, 5], [9, 11]]
    assert read_allowed(array != 5, log).tolist() == [[True, False], [True, True]]


def test_allowed_actions_in_every_form():
    assert read_allowed({(1, "wet"): iter([5])}, shelf()).tolist() == [[1, 1], [0, 1], [1, 1]]
    table = pd.DataFrame({"x": [1], "y": "wet", "action": 5})
    for source in (table, table.assign(action=0, allowed="no"), {(1, "wet"): [5, 9]}):
        assert read_allowed(source, shelf()).tolist() == [[1, 1], [0, 1], [1, 1]]
    assert read_allowed(["5"], shelf()).tolist() == [[0, 1]] * 3


@pytest.mark.parametrize(
    ("read", "source", "message"),
    [
        (read_rewards, {("new", 5): 1}, "No row of the known rewards has a state"),
        (read_rewards, {(1, "wet", 5): 1, (1, "wet", "5"): 2}, "another reward"),
        (read_rewards, np.zeros((3, 2)), "numbered from 0"),
        (read_allowed, {(1, "wet"): [9], (1, "dry"): 0}, r"\(1, 'wet'\) is allowed no action"),
        (read_allowed, [9], "allowed no action"),
        (read_allowed, {(1, "wet"): []}, r"\(1, 'wet'\) is allowed no action"),
    ],
)
def test_a_side_table_that_does_not_fit_is_refused(read, source, message):
    with pytest.raises(study.InputError, match=message):
        read(source, shelf())
