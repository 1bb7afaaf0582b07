"""What several test modules share."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import strategies as st

import analysis
import study
from cluster.request import prepare
from cluster.tuning import following_plan, planned, record_interface
from shallowplan.cli import main
from study.framework.stages import to_the_end
from study.runs.parts import encode, write_unit
from study.runs.store import Store

ROOT = Path(__file__).parent.parent
DATA, EXAMPLES = ROOT / "tests" / "data", ROOT / "examples"
TIGER = """discount: 0.95 states: left right actions: listen open-left open-right observations: l r
T: listen identity  T: open-left uniform  T: open-right uniform
O: * uniform  O: listen 0.85 0.15 0.15 0.85
R: * : * : * : * 10  R: listen : * : * : * -1
R: open-left : left : * : * -100  R: open-right : right : * : * -100"""
COMMAND = [sys.executable, "-m", "shallowplan"]
TINY_PPO = {
    "total_steps": 256,
    "n_agents": 1,
    "n_eval_episodes": 2,
    "sigmas": 0,
    "gammas": [0.5, 0.9],
}
TINY_PAPER = {f"ppo.{key}": value for key, value in TINY_PPO.items()} | {
    "n_mdps": 4,
    "repeats": 2,
    "scaling_states": [],
    "sample-complexity.n_samples": 100,
    "sample-complexity.families": "fixed",
}


def shared(name):
    """A file of the optional folder of public models and full reference outputs."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the checkout")
    return path


def reference(name, full):
    return shared(f"reference/{name}") if full else DATA / name


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def in_namespace(flags, setup, *command, **options):
    """Run a command in new namespaces. A network namespace has no route out."""
    require("unshare", "ip")
    unshare = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *flags]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make namespaces")
    shell = ["bash", "-c", f'{setup} && exec "$@"', "_"]
    return subprocess.run(
        [*unshare, *shell, *map(str, command)],
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )


def measured(name, vary=None, **settings):
    """A study's tables, computed in this process."""
    (job,) = prepare(name, None, settings, vary).jobs
    results = [job.grid.results(unit) for unit in job.units]
    return {
        table: pd.concat([result[table].to_pandas() for result in results], ignore_index=True)
        for table in job.experiment.tables
    }


def made(folder, name, units=slice(None), vary=None, **settings):
    """A run directory that holds some of its units, written without Ray."""
    (job,) = prepare(name, folder, settings, vary).jobs
    job.manifest().write(job.store)
    for unit in job.units[units]:
        tables = job.grid.results(unit)
        write_unit(
            job.store,
            unit.name,
            {table: encode(rows, len(unit.ids)) for table, rows in tables.items()},
        )
    return folder


def tuned(folder, **settings):
    """A finished run of `tune`, written without Ray."""
    store = Store.at(folder)
    job = planned(settings, [], store)
    while plan := following_plan(job):
        n_finished = len(job.units)
        job = planned(settings, plan, store)
        job.manifest().write(store)
        for unit in job.units[n_finished:]:
            tables = job.grid.results(unit)
            parts = {name: encode(rows, len(unit.ids)) for name, rows in tables.items()}
            write_unit(store, unit.name, parts)
    record_interface(job)
    return folder


def assert_same_tables(folder, expected, within_rounding=False):
    """Through our loader, and through pandas alone for a local folder."""
    how = {"rtol": 1e-10, "atol": 1e-12} if within_rounding else {"check_exact": True}
    run = analysis.load(folder)
    assert run.complete
    for name, table in expected.items():
        pd.testing.assert_frame_equal(run.table(name), table, **how)
        if isinstance(folder, Path):
            pd.testing.assert_frame_equal(pd.read_parquet(folder / name), table, **how)


def assert_goes_on(settings, stops, is_restored=True):
    """A unit of `ppo` that is saved at some stages ends as it would have, without starting over."""
    (job,) = prepare("ppo", None, settings).jobs
    (unit,) = job.units
    stages = job.grid.stages(unit)
    states = []
    for index in range(max(stops) + 1):
        stage = next(stages)
        states += [stage.save()] if index in stops else []
    unbroken = to_the_end(stages)
    for state in states:
        stages = job.grid.stages(replace(unit, checkpoint=state))
        assert (next(stages).fraction > 0) == is_restored
        assert to_the_end(stages) == unbroken


def sets(**settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def refusal(capsys, *arguments):
    """The message of a command that must exit 2."""
    assert main([str(argument) for argument in arguments]) == 2
    message = capsys.readouterr().err
    assert message.count("Error: ") == 1
    return message


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def all_policies(mdp):
    return [np.array(policy) for policy in product(*map(np.flatnonzero, mdp.mask))]


def plain_values(mdp, policy, gamma):
    states = np.arange(mdp.n_states)
    return np.linalg.solve(
        np.eye(mdp.n_states) - gamma * mdp.dense()[states, policy], mdp.R[states, policy]
    )


@st.composite
def tied_models(draw, most_states=4, lowest_reward=-2):
    """Small models with few distinct numbers: ties, copies, masks and several recurrent classes."""
    S, A = draw(st.integers(1, most_states)), draw(st.integers(1, 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    parts = draw(st.integers(1, 3))
    P = rng.multinomial(parts, np.full(S, 1 / S), (S, A)) / parts
    mask = rng.random((S, A)) < 0.85
    mask[np.arange(S), rng.integers(A, size=S)] = True
    return study.MDP(P, rng.integers(lowest_reward, 3, (S, A)) / 2, mask=mask)
