"""What follows a search: `play`, the programs for other libraries, and environments by id."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import minigrid
import numpy as np
import pytest
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_pre_hook

import analysis
import shallowplan as sp
import study
from analysis.exports import exported
from analysis.page import write_page
from analysis.reports.tune import page
from shallowplan.cli import main
from shallowplan.playing import sign
from study.deep.config import TrainingConfig
from study.experiments.candidates import Candidate
from study.runs.store import Store
from tests.simulators import Cue
from tests.support import ROOT, refusal, tuned

TINY = {"n_envs": 2, "rollout_steps": 8, "total_steps": 40, "budget": 480, "n_agents": 2}
TINY |= {"n_eval_episodes": 2, "hidden_units": 5, "gammas": 0.99, "gae_lambdas": 0.95}
TINY |= {"memories": 1, "learning_rate": 0.02, "n_epochs": 3}
LEARNER = {"clip_range": 0.3, "adam_epsilon": 1e-4, "entropy_coefficient": 0.01}
CHOICE = Candidate(0.9, 0.8, 2, 0.04, 4)
WORLDS = """
import gymnasium, numpy as np, pathlib
pathlib.Path(__file__).with_name("was-run").touch()

class Doors(gymnasium.Env):
    "One of three doors is locked, and each step pays 1 for ever."
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(3)

    def action_masks(self):
        return np.arange(3) != self.locked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.locked = self.np_random.integers(3)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action != self.locked
        return self.reset()[0], 1.0, False, False, {}

def wider(env):
    space = gymnasium.spaces.Box(0, 1, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen.repeat(2), space)
"""


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    """The name of its file would end a careless string, or a careless tag."""
    home = tmp_path_factory.mktemp("doors")
    file = home / "it's \"<b>{x}\\n.py"
    file.write_text(WORLDS)
    world = {"env": f"{file}:Doors", "wrapper": f"{file}:wider", "max_episode_steps": 7}
    return analysis.load(tuned(home / "run", **TINY | LEARNER | world, sigma=0.5))


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pendulum")
    return analysis.load(tuned(folder, **TINY | LEARNER, env="Pendulum-v1", max_episode_steps=7))


def run_as_printed(run, library):
    """Checks each step of Adam: 4 epochs after 16, 32 and 48 of the 40 steps."""
    answer = analysis.Tuning.of(run)
    is_masked = answer.policy.interface.mask_source is not None
    names = {}
    steps = []
    with register_optimizer_step_pre_hook(lambda adam, *_: steps.append({**adam.param_groups[0]})):
        exec(exported(run.manifest, CHOICE, is_masked)[f"{library}_code"], names)
    assert [step["lr"] for step in steps] == pytest.approx([0.024] * 4 + [0.008] * 4 + [0] * 4)
    assert {step["eps"] for step in steps} == {1e-4}
    return names


# Two observations with the action between them, and for RLlib the mask.
@pytest.mark.parametrize(("world", "n_inputs"), [("doors", 2 + 3 + 2), ("pendulum", 3 + 1 + 3)])
def test_the_program_for_stable_baselines3_trains_what_was_searched(request, world, n_inputs):
    model = run_as_printed(request.getfixturevalue(world), "stable_baselines3")["model"]
    assert (model.gamma, model.gae_lambda, model.ent_coef, model.n_envs) == (0.9, 0.8, 0.01, 2)
    assert model.clip_range(0.5) == 0.15
    assert model.policy.mlp_extractor.policy_net[0].weight.shape == (5, n_inputs)
    assert {episode["l"] for episode in model.ep_info_buffer} == {7}
    if world == "doors":
        assert model._last_obs[:, -2:].all()  # Only the noise makes these differ from 0.
    else:
        assert model.action_space == gymnasium.spaces.Box(-1, 1, (1,))


@pytest.mark.parametrize("world", ["doors", "pendulum"])
def test_the_program_for_rllib_trains_what_was_searched(local_ray, request, world):
    algorithm = run_as_printed(request.getfixturevalue(world), "rllib")["algorithm"]
    config = algorithm.config
    first_layer = algorithm.get_module().policy[0]
    algorithm.stop()
    assert (config.gamma, config.lambda_, config.entropy_coeff) == (0.9, 0.8, 0.01)
    assert config.num_envs_per_env_runner == 2 and not config.normalize_actions
    assert config.learner_config_dict["step_sizes"](1).clip_range == pytest.approx(0.18)
    assert first_layer.weight.shape == (5, 7)


def test_every_setting_that_shapes_the_learner_reaches_its_program(pendulum):
    elsewhere = {"seed", "n_eval_episodes", "group_size", "cpus_per_trial", "gpus_per_trial"}
    given = dict.fromkeys(TrainingConfig.model_fields, 1) | {"action_masks": False, "sigma": 1}
    code = exported(replace(pendulum.manifest, config=given), CHOICE, False)["rllib_code"]
    assert {key for key in given if f" {key}=" not in code} == elsewhere


def test_the_report_shows_the_answers_programs_as_they_are(doors, tmp_path):
    shown = page(doors)
    without_plots = [block for block in shown.blocks if block not in shown.plots]
    write_page(replace(shown, blocks=without_plots), Store.at(tmp_path))
    text = (tmp_path / "report.html").read_text()
    best = json.loads(shown.files["best.json"])
    expected = exported(doors.manifest, Candidate(0.99, 0.95, 1, 0.02, 3), is_masked=True)
    printed = [html.unescape(code) for code in re.findall("<code>(.*?)</code>", text, re.S)]
    assert printed == [expected["stable_baselines3_code"], expected["rllib_code"]]
    assert expected.items() <= best.items() and "<b>" not in text


def test_play_runs_only_code_that_this_user_chose(doors, capsys, monkeypatch):
    folder = Path(doors.store.root)
    marker = folder.with_name("was-run")
    marker.unlink()
    code = {key: doors.config[key] for key in ("env", "wrapper")}
    assert "name it with --env" in refusal(capsys, "play", folder)
    assert "name it with --wrapper" in refusal(capsys, "play", folder, "--env", "CartPole-v1")
    monkeypatch.setenv("SHALLOWPLAN_CHECKPOINT_KEY", "a stranger's")
    sign(doors, code.values())
    monkeypatch.setenv("SHALLOWPLAN_CHECKPOINT_KEY", "ours")
    assert "If you trust that code" in refusal(capsys, "play", folder) and not marker.exists()

    assert sp.play(folder, **code).episode_return.tolist() == [7] * 3
    sign(doors, code.values())
    assert main(["play", str(folder), "--episodes", "1", "--seed", "5"]) == 0
    assert capsys.readouterr().out.endswith("Seed 5: return 7, length 7\n")
    assert "lists none" in refusal(capsys, "play", folder, "--record", folder / "a.gif")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("this:Zen-v0", "If you trust"),
        ("gym:this:Zen-v0?a=b", "If you trust"),
        ("minigrid:sys.exit", "If you trust"),
        ("moved.py:Doors", "there is no file moved.py"),
    ],
)
def test_a_manifest_cannot_make_play_import_a_module(pendulum, capsys, tmp_path, env, message):
    folder = shutil.copytree(pendulum.store.root, tmp_path / "run")
    replace(pendulum.manifest, config=pendulum.config | {"env": env}).write(Store.at(folder))
    assert message in refusal(capsys, "play", folder) and "this" not in sys.modules


def test_a_run_of_a_python_object_asks_for_it(tmp_path):
    found = analysis.Tuning.of(analysis.load(tuned(tmp_path, **TINY, env=Cue)))
    with pytest.raises(study.InputError, match="Cue, was made in Python"):
        sp.play(tmp_path)
    assert sp.play(tmp_path, env=Cue).length.tolist() == [3] * 3
    assert "env=your_env," in found.rllib_code and found.rllib_code.startswith("# First set")


@pytest.mark.parametrize("env", [None, lambda: gymnasium.make("Pendulum-v1")])
def test_a_recording_holds_the_frames_of_the_episode(pendulum, tmp_path, monkeypatch, env):
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    sp.play(pendulum.store.root, episodes=1, seed=3, record=tmp_path / "a.gif", env=env)
    with gymnasium.make("Pendulum-v1", render_mode="rgb_array") as own:
        own.reset(seed=3)
        first = own.render()
    with Image.open(tmp_path / "a.gif") as gif:
        assert np.abs(np.array(gif.convert("RGB"), int) - first).max() < 40
        assert gif.n_frames == 1 + 7


def test_text_is_shown_for_each_step(tmp_path, capsys):
    tuned(tmp_path, **TINY, env="FrozenLake-v1")
    (length,) = sp.play(tmp_path, episodes=1, render_mode="ansi").length
    assert len(re.findall("Left|Right|Up|Down", capsys.readouterr().out)) == length


def test_an_id_imports_its_package_or_names_what_is_missing(monkeypatch):
    assert study.as_in_training("popgym-RepeatPreviousEasy-v0")().observation_space.shape == (4,)
    monkeypatch.setitem(sys.modules, "ale_py", None)
    for env, remedy in [("ALE/Pong-v5", "pip install ale_py"), ("Own-v0", "PACKAGE:Own-v0")]:
        with pytest.raises(study.InputError, match=remedy):
            study.as_in_training(env)


SEND = """
import pickle, sys
from cluster.request import prepare
from cluster.worker import WorkOrder, shipping_users_code
(job,) = prepare("ppo", None, {"env": "minigrid:MiniGrid-Empty-5x5-v0", "trainer": "batched"}).jobs
with shipping_users_code(job):
    sent = pickle.loads(WorkOrder.of(job).grid)
print(job.has_users_code, sent.cells[0].config.env().reset()[0]["image"].shape)
"""


def test_a_package_on_the_path_travels_to_workers(tmp_path):
    """MiniGrid then counts as the user's code, and it refers to a lazy module of pygame."""
    shutil.copytree(Path(minigrid.__file__).parent, tmp_path / "minigrid")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(tmp_path)])}
    printed = subprocess.check_output([sys.executable, "-c", SEND], env=variables, text=True)
    assert printed.endswith("True (7, 7, 3)\n")
