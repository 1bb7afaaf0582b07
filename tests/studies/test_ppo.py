import json
import os
import re
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from ray.rllib.algorithms.ppo import PPOConfig as AlgorithmConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import analysis
import cluster
import cluster.ppo
import study
from cluster.checkpoints import Checkpoints
from cluster.request import prepare
from cluster.rllib import algorithm_config
from cluster.tuning import planned
from shallowplan.cli import main
from shallowplan.playing import play
from shallowplan.tuning import tune
from study.deep.checking import interface_of
from study.deep.config import Member, PPOConfig, StepSizes
from study.deep.cpu_networks import CpuNetworks
from study.deep.environments import training_seed
from study.deep.evaluation import Evaluator
from study.deep.rollouts import Rollout
from study.runs.store import Store
from tests.simulators import Cue, Dials, Spoiling
from tests.support import (
    EXAMPLES,
    ROOT,
    assert_goes_on,
    assert_same_tables,
    measured,
    refusal,
    sets,
)

TINY = {
    "trainer": "batched",
    "total_steps": 256,
    "n_eval_episodes": 3,
    "gammas": [0.5, 0.9],
    "sigmas": 0.1,
    "n_agents": 1,
}


def test_a_short_rllib_grid_learns(local_ray, tmp_path):
    settings = {
        "gammas": 0.98,
        "sigmas": [0, 1],
        "n_agents": 1,
        "total_steps": 10_000,
        "n_eval_episodes": 20,
    }
    run = analysis.load(cluster.run("ppo", tmp_path, **settings))
    clean, noisy = run.table("agents").itertuples()
    assert clean.trainer == "rllib" and clean.mean_return > 100 > noisy.mean_return
    curve = run.table("curves", sigma=0).mean_return.dropna()
    assert curve.iloc[-3:].mean() > 2 * curve.iloc[:3].mean()
    config, agent = (
        PPOConfig(**settings),
        study.Agent.from_bytes(run.table("weights", sigma=0).weights[0]),
    )
    evaluator = Evaluator(config, interface_of(config), Member(0.98, 0, 0, 0.8), agent)
    while not evaluator.is_finished:
        evaluator.advance()
    assert (
        evaluator.result.returns.tolist() == run.table("episodes", sigma=0).episode_return.tolist()
    )


def test_rllib_makes_the_same_update_as_the_batched_trainer(local_ray, tmp_path, monkeypatch):
    """One episode that falls and one that is cut."""
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    config = PPOConfig(n_envs=2, rollout_steps=16, total_steps=128, entropy_coefficient=0.1)
    rng = np.random.default_rng(0)
    initial = study.Agent.initial(4, 64, 2, True, rng)
    seen, actions = rng.normal(size=(17, 2, 4)).astype(np.float32), rng.integers(2, size=(16, 2))
    logits, values = initial.forward(seen), initial.forward(seen, "value")[..., 0]
    chosen = np.take_along_axis(
        torch.tensor(logits[:16]).log_softmax(-1).numpy(), actions[..., None], -1
    )[..., 0]
    episodes = [
        SingleAgentEpisode(
            observations=list(seen[:, e]),
            actions=list(actions[:, e]),
            rewards=[1.0] * 16,
            terminated=e == 0,
            extra_model_outputs={
                "action_dist_inputs": list(logits[:16, e]),
                "action_logp": list(chosen[:, e]),
            },
            len_lookback_buffer=0,
        ).to_numpy()
        for e in range(2)
    ]
    member = Member(0.98, 0, 0, 0.8, learning_rate=0.002, n_epochs=7)
    settings = algorithm_config(config, member, initial, 0)
    algorithm = settings.environment("CartPole-v1").build_algo()
    algorithm.learner_group.update(
        episodes=episodes,
        timesteps={},
        num_epochs=algorithm.config.num_epochs,
        minibatch_size=algorithm.config.minibatch_size,
    )
    (theirs,) = algorithm.learner_group.get_weights().values()
    algorithm.stop()

    ended = np.zeros((16, 1, 2), bool)
    ended[-1, 0, 0] = True
    rollout = Rollout(
        seen=seen[:16, None],
        actions=np.eye(2)[actions[:, None]],
        rewards=np.ones((16, 1, 2)),
        ended=ended,
        values=values[:, None],
    )
    networks = CpuNetworks(config, [initial])
    networks.update(rollout.batch(np.array([0.98]), np.array([0.8])), [StepSizes(0.0015, 0.15, 7)])
    for name, ours in networks.agent(0).weights.items():
        np.testing.assert_allclose(theirs[name], ours, atol=1e-5, err_msg=name)
        assert np.abs(ours - initial.weights[name]).max() > 1e-4


def test_rllib_takes_continuous_actions_a_mask_and_memory(local_ray):
    own = {"env": "Pendulum-v1", "masked_dimensions": [2], "noise_scale": [1, 2, 0], "memory": 2}
    tables = measured("ppo", **TINY | own | {"trainer": "rllib", "gammas": 0.9})
    weights = study.Agent.from_bytes(tables["weights"].weights[0]).weights
    assert weights["log_std"].shape == (1,) and weights["policy.0.weight"].shape == (64, 7)
    assert tables["episodes"].length.tolist() == [200] * 3


QUICK = TINY | {
    "trainer": "rllib",
    "gammas": 1,
    "sigmas": 0,
    "n_eval_episodes": 50,
    "rollout_steps": 8,
    "n_epochs": 8,
    "learning_rate": 0.01,
    "hidden_units": 16,
    "total_steps": 1024,
}


def test_a_recurrent_policy_remembers_a_cue(local_ray):
    """Without memory no policy gets more than 0.5."""
    agents = measured("ppo", **QUICK | {"env": Cue, "recurrent": True})["agents"]
    assert agents.mean_return[0] > 0.85


def test_rllib_learns_several_choices_whatever_the_scale_of_the_rewards(local_ray):
    small, large = (
        measured("ppo", **QUICK | {"env": lambda scale=scale: Dials(scale)})["agents"].mean_return[
            0
        ]
        / scale
        for scale in (2**-14, 2**14)
    )
    assert small == large > 1.7


def test_a_nan_in_training_is_named_once_and_not_retried(local_ray, capsys, tmp_path):
    with pytest.raises(study.InputError, match=r"^The environment's step\(\) gave nan in dim"):
        measured("ppo", **QUICK | {"env": Spoiling})
    settings = sets(**TINY | {"env": f"{ROOT}/tests/simulators.py:Spoiling", "gammas": 0.5})
    message = refusal(capsys, "run", "ppo", "--out", tmp_path, *settings, *sets(total_steps=1024))
    assert "gave nan in dimension 1" in message and "Traceback" not in message


@pytest.mark.parametrize("recurrent", [False, True])
def test_rllib_goes_on_from_a_checkpoint_to_the_same_tables(local_ray, recurrent):
    small = {"total_steps": 320, "n_epochs": 2, "n_eval_episodes": 2, "sigmas": 0.1, "memory": 2}
    assert_goes_on(QUICK | small | {"recurrent": recurrent}, stops=[2])


def test_an_interrupted_trial_shows_progress_and_goes_on(local_ray, tmp_path, monkeypatch, capsys):
    slow, resumed = tmp_path / "slow", tmp_path / "resumed"

    class Slow(CartPoleEnv):
        n_steps = 0

        def step(self, action):
            self.n_steps += 1
            time.sleep(0.003 if slow.exists() else 0)
            # Only an environment of training that starts over is seeded from 2**20 up.
            assert not (resumed.exists() and self.n_steps == 1 and self.np_random_seed >= 2**20)
            return super().step(action)

    save = Checkpoints.save

    def save_and_stop(checkpoints, unit, checkpoint):
        save(checkpoints, unit, checkpoint)
        saves.append(unit)
        if len(saves) == 2:
            raise study.RunError("The driver stops.")

    saves = []
    settings = TINY | {"env": Slow, "gammas": 0.9, "total_steps": 2048, "max_episode_steps": 50}
    (job,) = prepare("ppo", tmp_path / "run", settings).jobs
    unbroken = measured("ppo", **settings)
    monkeypatch.setattr("cluster.trials.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("cluster.progress._LINE_SECONDS", 0)
    monkeypatch.setattr(Checkpoints, "save", save_and_stop)
    slow.touch()
    with pytest.raises(study.RunError, match="The driver stops"):
        cluster.run("ppo", tmp_path / "run", **settings)
    assert not job.store.entries().keys() & unbroken.keys()
    slow.rename(resumed)
    monkeypatch.setattr(Checkpoints, "save", save)
    cluster.run("ppo", tmp_path / "run", **settings)
    assert re.search(r"ppo: 0\.[1-9]/1 agents", capsys.readouterr().err)
    assert_same_tables(tmp_path / "run", unbroken)
    assert ".checkpoints" not in job.store.entries()


def test_tune_confirms_resumes_and_exports(local_ray, capsys, tmp_path):
    """Each round starts Tune, so there is one candidate. test_tune.py has a whole search."""
    shared = {key: QUICK[key] for key in ("rollout_steps", "n_epochs", "learning_rate")}
    space = {"gammas": 0.9, "gae_lambdas": 1, "memories": 3, "n_agents": 8}
    own = shared | space | {"total_steps": 1024, "budget": 22 * 1024, "hidden_units": 16}
    settings = sets(**own)
    command = ["tune", f"{ROOT}/tests/simulators.py:Cue", "--out", str(tmp_path), *settings]
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "Train with γ = 0.9, λ = 1, a memory of 3" in printed.out
    assert "the leader is γ = 0.9" in printed.err
    best = json.loads((tmp_path / "best.json").read_text())
    assert best["mean_return"] > 0.9 > 0.7 > best["default_return"]
    assert analysis.load(tmp_path).table("agents").seed.is_unique

    (tmp_path / "agents" / "round5-memory3-000000.parquet").unlink()
    assert main(command) == 0
    assert json.loads((tmp_path / "best.json").read_text()) == best
    (tmp_path / "interface.json").unlink()
    found = tune(command[1], tmp_path, **own)
    assert found.to_json() == best and found.policy.memory == 3 and found.run.complete
    assert "learning_rate was" in refusal(capsys, *command, *sets(learning_rate=0.5))
    assert play(tmp_path, episodes=20).episode_return.mean() > 0.8

    envs = make_vec_env(study.as_in_training(Cue, **best["environment"]), 8)
    peer = PPO("MlpPolicy", envs, **best["stable_baselines3"], seed=0).learn(64)
    assert peer.gamma == 0.9 and peer.observation_space.shape == (3 * 4 + 2 * 2,)
    exported = AlgorithmConfig().environment("CartPole-v1").training(**best["rllib"])
    exported.env_runners(num_env_runners=0).validate()
    assert exported.lambda_ == 1


def test_tune_gives_continuous_actions_to_the_batched_trainer(tmp_path):
    settings = {"env": "Pendulum-v1", "total_steps": 256, "n_epochs": 1, "n_eval_episodes": 1}
    job = planned(
        settings | {"budget": 256 * 30}, [(1, 0.9, 0.5, 2, 0.001, 1, 2)], Store.at(tmp_path)
    )
    (unit,) = job.units
    _, agent = job.grid.results(unit)["agents"].to_pylist()
    assert (
        agent.items() >= {"trainer": "batched", "gae_lambda": 0.5, "memory": 2, "seed": 1}.items()
    )


def test_the_grid_resumes_and_extends_on_tune(local_ray, tmp_path):
    own = {
        "env": f"{EXAMPLES}/extensions.py:short_cartpole",
        "wrapper": f"{EXAMPLES}/extensions.py:positions_only",
    }
    settings = TINY | own | {"group_size": 2}
    cluster.run("ppo", tmp_path, **settings | {"n_agents": 2, "gammas": 0.9})
    (first,) = tmp_path.glob("agents/*")
    inode = first.stat().st_ino
    larger = settings | {"n_agents": 3, "sigmas": [0, 0.1]}
    run = analysis.load(cluster.run("ppo", tmp_path, **larger))
    assert first.stat().st_ino == inode
    for name, rows in measured("ppo", **larger).items():
        pd.testing.assert_frame_equal(run.table(name), rows, check_exact=True)
    with pytest.raises(study.InputError, match=r"gammas was \[0.5, 0.9\] and is now \[0.5\]"):
        cluster.run("ppo", tmp_path, **larger | {"gammas": 0.5})


def test_a_trial_is_retried_and_one_that_keeps_failing_is_named(local_ray, tmp_path):
    marker = str(tmp_path / "died")
    driver = os.getpid()

    class Fragile(CartPoleEnv):
        def step(self, action):
            from pathlib import Path

            if os.getpid() != driver and not Path(marker).exists():
                Path(marker).touch()
                os._exit(1)
            return super().step(action)

        def reset(self, *, seed=None, options=None):
            if seed == doomed:
                raise RuntimeError("the pole snapped")
            return super().reset(seed=seed)

    config = PPOConfig(**TINY)
    study.Agent.initial(
        4, 64, 2, True, rng := Member(0.9, 0.1, 0, 0.8).rng(config, study.Purpose.TRAINING)
    )
    doomed = training_seed(rng)
    gymnasium.register("Fragile-v0", Fragile, max_episode_steps=50)
    with pytest.raises(
        study.RunError,
        match=r"(?s)1 of 2 trials failed.*gamma0.9-000000.*gamma=0.9.*the pole snapped",
    ):
        cluster.run("ppo", tmp_path / "run", **TINY | {"env": "Fragile-v0", "group_size": 1})
    assert analysis.load(tmp_path / "run").table("agents").gamma.tolist() == [0.5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "CartPool-v1"}, "CartPool"),
        ({"trainer": "batched", "recurrent": "true"}, "needs trainer=rllib"),
        ({"gammas": 1.01}, "less than or equal to 1"),
        ({"sigmas": [-0.1]}, "sigmas"),
        ({"noise_scale": [1, 1]}, "each of 4 dimensions"),
        ({"masked_dimensions": [4]}, "0 to 3"),
        ({"cpus_per_trial": 3}, "needs 3 CPUs"),
        ({"gpus_per_trial": 999}, "999 GPUs"),
    ],
)
def test_bad_settings_get_a_message_before_training(local_ray, capsys, tmp_path, settings, message):
    assert message in refusal(capsys, "run", "ppo", "--out", tmp_path, *sets(**settings))


def test_only_rllib_and_a_gpu_need_torch(capsys, tmp_path, monkeypatch):
    monkeypatch.setitem(cluster.ppo._EXTRAS, "deep", ("a_module_that_is_missing",))
    assert ".[deep]" in refusal(capsys, "run", "ppo", "--out", tmp_path)
    assert ".[deep]" in refusal(
        capsys, "tune", "Pendulum-v1", "--out", tmp_path, *sets(trainer="rllib")
    )
    program = (
        "import sys; from tests.support import measured;"
        f"measured('ppo', **{TINY}); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"False\n"
