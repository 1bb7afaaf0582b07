"""A private Ray leaves out some of its processes, but only where nothing can miss them."""

import os
import subprocess
from pathlib import Path

from tests.support import COMMAND, sets

TALKING = """
import time, ray, study

def family(rng):
    task = ray.remote(lambda: __import__("os").environ["GREETING"])
    greeting = task.options(runtime_env={"env_vars": {"GREETING": "hello"}}).remote()
    print(ray.get(greeting), "from a worker", flush=True)
    time.sleep(3)  # Ray forwards output in the background.
    return study.MDP([[[1, 0]], [[0, 1]]], [[1], [2]])
"""
HOOK = """
def hook(runtime_env):
    return {"env_vars": {"GREETING": "hello"}}
"""


def run_one_model(folder, *options, **variables):
    """The command's output, and the logs of its Ray."""
    variables |= {"RAY_TMPDIR": str(folder)}
    arguments = ["run", "bounds", "--no-report", "--workers", "1", *sets(n_mdps=1), *options]
    done = subprocess.run(
        [*COMMAND, *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    logs = Path(folder, "ray/session_latest/logs").iterdir()
    return done.stdout, {path.name for path in logs}


def test_our_own_tasks_start_no_log_monitor_and_no_agent(tmp_path):
    _, logs = run_one_model(tmp_path)
    assert "raylet.out" in logs
    assert not logs & {"log_monitor.log", "runtime_env_agent.log"}


def test_a_users_code_is_heard_and_can_use_runtime_environments(tmp_path):
    (tmp_path / "talking.py").write_text(TALKING)
    output, logs = run_one_model(tmp_path, *sets(family="talking.py:family"))
    assert "hello from a worker" in output
    assert {"log_monitor.log", "runtime_env_agent.log"} <= logs


def test_a_runtime_environment_from_outside_gets_its_agent(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOK)
    _, logs = run_one_model(tmp_path, RAY_RUNTIME_ENV_HOOK="hooks.hook")
    assert "runtime_env_agent.log" in logs
