"""The `offline` study: its worlds and rivals against references, and its tables and report."""

import numpy as np
import pandas as pd
import pytest

import analysis
import cluster
import study
from analysis.reports.offline import claims
from cluster.request import prepare
from study.experiments.offline.catalog import WORLDS
from study.experiments.offline.rivals import LogCounts, rivals
from study.experiments.offline.world import LoggedWorld, SimulatedLog, uniform
from tests.support import DATA, EXAMPLES, measured, shared

MACHINE = EXAMPLES / "machine.csv"


def reference(file, world):
    """What a separate implementation gave for one world, by name."""
    with np.load(DATA / file) as arrays:
        names = [key for key in arrays if key.startswith(f"{world}.")]
        return {key.partition(".")[2]: arrays[key] for key in names}


def made(name):
    return WORLDS[name].make(np.random.default_rng(0))


def own_world(**settings):
    (job,) = prepare("offline", None, settings | {"repeats": 1}).jobs
    return job.units[0].data.world


@pytest.mark.parametrize(
    "name", [n for n in WORLDS if WORLDS[n].group in ("design", "held-out", "control")]
)
def test_logged_returns_average_to_the_exact_value(name):
    world = made(name)
    # Long enough for the discount to leave nothing, so that the cut does not matter.
    steps = 10 if world.discount == 1 else int(8 / (1 - world.discount))
    log = LoggedWorld(world.mdp, world.behaviour, world.discount, steps).episodes(
        400, np.random.default_rng(1)
    )
    step = np.arange(len(log.episode)) - log.episode.searchsorted(log.episode)
    returns = np.bincount(log.episode, log.reward * world.discount**step)
    error = 4 * returns.std() / 20 + 1e-3 * abs(world.logged_value)
    assert returns.mean() == pytest.approx(world.logged_value, abs=error)
    assert (world.optimal_value - world.logged_value > error / 10) == (name != "no-choice")


@pytest.mark.parametrize("name", ["wet_chicken", "river_swim", "shop", "queue"])
def test_worlds_are_those_of_the_reference(name):
    theirs = reference("offline_worlds.npz", name)
    ours = made(name.replace("_", "-"))
    # The reference integrates the river's turbulence on 2,000 points.
    assert ours.mdp.dense() == pytest.approx(theirs["P"], abs=1e-3)
    assert ours.logged_value == pytest.approx(theirs["logged_value"], rel=1e-3)
    assert ours.optimal_value == pytest.approx(theirs["optimal_value"], rel=1e-3)
    assert (ours.max_steps, ours.noise) == (theirs["length"], theirs["noise"])


@pytest.mark.parametrize("name", ["queue", "shop", "goal_maze"])
def test_rivals_are_those_of_the_reference(name):
    theirs = reference("offline_rivals.npz", name)
    columns = ["episode", "state", "action", "reward", "next_state", "terminated"]
    counts = LogCounts(
        SimulatedLog(*(theirs[column] for column in columns)), tuple(theirs["shape"])
    )
    ours = rivals(counts, float(theirs["discount"])).policies
    for method in ("plug-in", "spibb", "penalty", "borrow"):
        assert ours[method][: len(theirs[method])] == pytest.approx(theirs[method]), method


def test_rivals_on_one_lucky_patient():
    cured = np.array([1.0] * 90 + [0.0] * 10 + [1.0])
    zeros = np.zeros(101, int)
    log = SimulatedLog(np.arange(101), zeros, np.arange(101) // 100, cured, zeros + 1, zeros == 0)
    found = rivals(LogCounts(log, (2, 2)), 1)
    takes_the_rare_drug = {name: policy[0, 1] for name, policy in found.policies.items()}
    assert takes_the_rare_drug == pytest.approx(
        {"plug-in": 1, "spibb": 1 / 101, "penalty": 0, "borrow": 0, "usual": 0}
    )
    assert found.promise == pytest.approx(1 - 91 / 101)


def test_icu_sepsis_is_a_users_model_with_its_clinicians():
    path = shared("models/arrays/icu_sepsis.npz")
    world = own_world(models=path, behaviour="expert_policy", discount=1)
    assert world.logged_value == pytest.approx(0.7818, abs=1e-4)
    assert world.episodes(50, np.random.default_rng(0)).ends.sum() == 50


def test_the_logger_of_a_users_model(tmp_path):
    mdp = study.read_model(MACHINE)
    best = study.solve(mdp, 0.99)
    table = pd.DataFrame(
        {"state": mdp.state_names, "action": np.take(mdp.action_names, best.policy)}
    )
    table.to_csv(tmp_path / "policy.csv", index=False)
    for settings in (
        {"behaviour": tmp_path / "policy.csv"},
        {"behaviour": "optimal", "exploration": 0},
    ):
        world = own_world(models=MACHINE, **settings)
        assert world.logged_value == pytest.approx(mdp.start @ best.values)
    assert np.array_equal(own_world(models=MACHINE).behaviour, uniform(mdp))
    assert own_world(models="gym:FrozenLake-v1").max_steps == 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"worlds": "shopp"}, "Did you mean 'shop'"),
        ({"discount": 0.9}, "no effect without models"),
        ({"models": MACHINE, "behaviour": "expert"}, "Unknown rule, table or array 'expert'"),
        ({"models": MACHINE, "behaviour": np.ones((2, 2))}, "must have shape"),
        ({"models": ([[[1], [1]]], [[0, 1]]), "behaviour": [[1, 1]]}, "state 0 sum to 2"),
        ({"models": ([[[1], [1]]], [[0, 0]])}, "No reward can follow"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(study.InputError, match=message):
        prepare("offline", None, settings)


def test_a_plain_choice_is_found_by_all():
    P = np.zeros((2, 2, 2))
    P[:, :, 1] = 1
    model = {"P": P, "R": [[0, 1], [0, 0]], "start": [1, 0]}
    tables = measured("offline", models=model, n_episodes=200, repeats=1, discount=1)
    shares = tables["policies"].set_index("method").share
    assert shares.drop(["usual", "random"]).tolist() == pytest.approx([1] * 6)
    assert shares["random"] == 0 and tables["verdicts"].verdict.item() == "better"


@pytest.mark.usefixtures("local_ray")
def test_a_run_on_ray_and_its_report(tmp_path):
    settings = {"worlds": ["river-swim", "no-choice", "hidden-state"], "n_episodes": 60}
    settings |= {"models": MACHINE, "max_steps": 10, "repeats": 2}
    cluster.run("offline", tmp_path, **settings)
    run = analysis.load(tmp_path)
    here = measured("offline", **settings)
    pd.testing.assert_frame_equal(run.table("policies"), here["policies"])
    assert run.table("policies", world="no-choice").share.isna().all()
    assert {claim.verdict for claim in claims(run)} == {"inconclusive"}
    analysis.write_report(tmp_path)
    assert "Your model: shares" in (tmp_path / "report.html").read_text()
