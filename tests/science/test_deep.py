import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import RescaleAction
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import study
from study.deep import batched
from study.deep.agent import Agent
from study.deep.cartpole import CartPoles
from study.deep.checking import interface_of
from study.deep.config import Member, PPOConfig, StepSizes
from study.deep.cpu_networks import CpuNetworks
from study.deep.environments import GymEnvironments
from study.deep.rollouts import Batch
from study.deep.torch_networks import TorchNetworks

SB3_LAYERS = {
    f"{net}.{k}": layer
    for net, head in (("policy", "action_net"), ("value", "value_net"))
    for k, layer in enumerate((f"mlp_extractor.{net}_net.0", f"mlp_extractor.{net}_net.2", head))
}


def test_the_compiled_tanh_is_right_to_float32():
    """Every weight is 1, so the network is tanh(tanh(x))."""
    x = np.concatenate([np.linspace(-12, 12, 100_001), np.geomspace(1e-20, 1e20, 999)])
    x = x.astype(np.float32)
    agent = Agent.initial(1, 1, 1, True, np.random.default_rng(0))
    for name, array in agent.weights.items():
        array[:] = name.endswith("weight")
    ours = CpuNetworks(PPOConfig(hidden_units=1), [agent]).outputs(x[None, :, None])
    np.testing.assert_allclose(ours.ravel(), np.tanh(np.tanh(x.astype(float))), rtol=7e-7)


def test_the_physics_and_restarts_match_gymnasium():
    config, seeds, rng = PPOConfig(max_episode_steps=25), [3, 4, 5, 6], np.random.default_rng(0)
    ours, theirs, endings = (
        CartPoles(seeds, 25),
        GymEnvironments(config, interface_of(config), seeds, {}),
        np.zeros(2),
    )
    for actions in rng.integers(2, size=(300, 4)):
        np.testing.assert_allclose(ours.observations, theirs.observations, atol=1e-7)
        outcome = ours.step(actions)
        for got, expected in zip(outcome, theirs.step(actions), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-7)
        endings += outcome.terminated.sum(), outcome.truncated.sum()
    assert endings.min() > 5


def random_problem(n_inputs, n_hidden, choices, n_samples, kind):
    """Three agents whose policies are far from uniform, and a batch for them."""
    rng = np.random.default_rng(0)
    is_discrete = kind != "continuous"
    sizes = (n_inputs, n_hidden, sum(choices), is_discrete, rng, choices if is_discrete else ())
    agents = [Agent.initial(*sizes) for _ in range(3)]
    for agent in agents:
        for array in agent.weights.values():
            array += rng.normal(0, 0.2, array.shape)
    inputs = rng.normal(size=(3, n_samples, n_inputs))
    actions = np.array(
        [a.distribution.as_vectors(a.act(x, rng)) for a, x in zip(agents, inputs, strict=True)]
    )
    masks = (rng.random(actions.shape) < 0.5) | (actions > 0) if kind == "masked" else None
    fields = (inputs, actions, *rng.normal(size=(2, 3, n_samples)))
    return agents, Batch(*(field.astype(np.float32) for field in fields), masks)


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, (2,), 2, "discrete"),
        (5, 16, (3, 2, 4), 50, "discrete"),
        (7, 21, (17,), 131, "discrete"),
        (70, 80, (2, 2), 65, "discrete"),
        (5, 16, (3, 2, 4), 70, "masked"),
        (3, 16, (1,), 50, "continuous"),
        (7, 21, (5,), 131, "continuous"),
    ],
)
@pytest.mark.parametrize("max_grad_norm", [0.2, 1000])
def test_the_kernels_match_autograd_at_any_size(sizes, max_grad_norm):
    """`TorchNetworks` is what a GPU runs. Adam's large ε lets the gradient's size show."""
    config = PPOConfig(
        hidden_units=sizes[1],
        entropy_coefficient=0.3,
        adam_epsilon=0.1,
        max_grad_norm=max_grad_norm,
    )
    agents, batch = random_problem(*sizes)
    ours, theirs = CpuNetworks(config, agents), TorchNetworks(config, agents)
    step_sizes = [StepSizes(0.05, 0.02, 4), StepSizes(0.08, 0.02, 2), StepSizes(0.03, 0.03, 5)]
    for _ in range(2):
        ours.update(batch, step_sizes)
        theirs.update(batch, step_sizes)
        ours, theirs = pickle.loads(pickle.dumps((ours, theirs)))
    for g, agent in enumerate(agents):
        for name, weight in ours.agent(g).weights.items():
            np.testing.assert_allclose(weight, theirs.agent(g).weights[name], atol=2e-5)
            assert np.abs(weight - agent.weights[name]).max() > 4e-5
        expected = ours.agent(g).forward(batch.inputs[g])
        np.testing.assert_allclose(ours.outputs(batch.inputs)[g], expected, atol=2e-5)
    np.testing.assert_allclose(ours.values(batch.inputs), theirs.values(batch.inputs), atol=1e-4)


@pytest.mark.parametrize(
    ("env", "gamma", "entropy", "kind"),
    [
        ("CartPole-v1", 0.49, 0, CpuNetworks),
        ("CartPole-v1", 0.98, 0, CpuNetworks),
        ("CartPole-v1", 1, 0.1, CpuNetworks),
        ("CartPole-v1", 0.98, 0.1, TorchNetworks),
        ("Pendulum-v1", 0.9, 0.1, CpuNetworks),
        ("Pendulum-v1", 0.9, 0.1, TorchNetworks),
        ("Taxi-v3", 0.9, 0.1, CpuNetworks),
    ],
)
def test_rollouts_and_updates_match_stable_baselines3(env, gamma, entropy, kind, monkeypatch):
    """Both start from the same weights and seeds, and Stable-Baselines3 replays our actions."""
    settings = {"max_episode_steps": 20, "total_steps": 2560, "entropy_coefficient": entropy}
    config = PPOConfig(trainer="batched", env=env, learning_rate=0.1, n_epochs=3, **settings)
    is_discrete, is_masked = env != "Pendulum-v1", env == "Taxi-v3"
    monkeypatch.setattr("study.deep.collector.training_seed", lambda rng: 77)
    monkeypatch.setattr("study.deep.collector.RewardNormaliser.divide", lambda _, rewards: rewards)
    members = [Member(0.9, 1, 0, 0.3), Member(gamma, 0, 0, 0.8, learning_rate=1e-3, n_epochs=20)]
    group = batched.BatchedTraining(config, interface_of(config), members)
    networks = group.networks = kind(config, [each.agent for each in group.trained()])
    adapt = {
        "Pendulum-v1": lambda env: RescaleAction(env, np.float32(-1), np.float32(1)),
        "Taxi-v3": lambda env: ActionMasker(env, lambda e: e.unwrapped.action_mask(e.unwrapped.s)),
    }
    envs = make_vec_env(
        lambda: gymnasium.make(env, max_episode_steps=20), 8, wrapper_class=adapt.get(env)
    )
    peer = (MaskablePPO if is_masked else PPO)(
        "MlpPolicy",
        envs,
        lambda left: 1e-3 * left,
        32,
        256,
        20,
        gamma,
        0.8,
        lambda left: 0.2 * left,
        ent_coef=entropy,
        seed=77,
        device="cpu",
    )

    def weights():
        ours = networks.agent(1).weights
        return {
            f"{theirs}.{kind}": torch.tensor(ours[f"{name}.{kind}"])
            for name, theirs in SB3_LAYERS.items()
            for kind in ("weight", "bias")
        } | ({} if is_discrete else {"log_std": torch.tensor(ours["log_std"])})

    def replay(observations, **masks):
        actions = next(script)
        values, log_probabilities, _ = peer.policy.evaluate_actions(observations, actions, **masks)
        return actions, values, log_probabilities

    peer.policy.load_state_dict(weights())
    peer.policy.forward = replay
    _, callback = peer._setup_learn(config.total_steps)
    for _ in range(2):
        before = weights()
        batch = group.advance()
        taken = torch.tensor(batch.actions[1]).reshape(32, 8, -1)
        script = iter(taken.argmax(dim=2) if is_discrete else taken)
        peer.collect_rollouts(envs, callback, peer.rollout_buffer, 32)
        for ours, theirs in (
            (batch.advantages, peer.rollout_buffer.advantages),
            (batch.returns, peer.rollout_buffer.returns),
        ):
            np.testing.assert_allclose(ours[1].reshape(32, 8), theirs, rtol=1e-5, atol=1e-5)
        peer._update_current_progress_remaining(peer.num_timesteps, config.total_steps)
        peer.train()
        torch.testing.assert_close(weights(), dict(peer.policy.state_dict()), atol=1e-5, rtol=0)
        assert all((weights()[name] - old).abs().max() > 1e-4 for name, old in before.items())
    lengths = [episode.episode_return for episode in group.trained()[1].episodes]
    assert env != "CartPole-v1" or min(lengths) < 20 == max(lengths)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_an_agent_depends_neither_on_its_group_nor_on_the_threads(env):
    def last_agent(members, threads=1):
        config = PPOConfig(trainer="batched", env=env, max_episode_steps=30, cpus_per_trial=threads)
        group = batched.BatchedTraining(config, interface_of(config), members)
        for _ in range(4):
            group.advance()
        return group.trained()[-1].agent.to_bytes()

    own = Member(0.9, 0.1, 0, 0.8, n_epochs=3)
    others = [Member(0.2, 0.1, 0, 0.8), Member(0.5, 0, 1, 0.3, learning_rate=0.01, n_epochs=1)]
    assert last_agent([own]) == last_agent([*others, own]) == last_agent([*others, own], threads=2)
    assert last_agent([own]) != last_agent(others)


def test_a_recurrent_agent_follows_torchs_gru():
    rng = np.random.default_rng(0)
    agent = Agent.initial(3, 8, 2, False, rng, is_recurrent=True)
    for array in agent.weights.values():
        array += rng.normal(0, 0.3, array.shape)
    weights = {name: torch.tensor(array) for name, array in agent.weights.items()}
    gru = torch.nn.GRU(8, 8)
    names = ("weight", "state_weight", "bias", "state_bias")
    for parameter, name in zip(gru.parameters(), names, strict=True):
        parameter.data = weights[f"policy.1.{name}"]
    seen = torch.tensor(rng.normal(size=(5, 3)), dtype=torch.float32)
    hidden, _ = gru((seen @ weights["policy.0.weight"].T + weights["policy.0.bias"]).tanh())
    expected = hidden @ weights["policy.2.weight"].T + weights["policy.2.bias"]
    state = None
    for observation, mean in zip(seen, expected.detach(), strict=True):
        action, state = Agent.from_bytes(agent.to_bytes()).step(observation.numpy(), state)
        np.testing.assert_allclose(action, mean, atol=1e-5)
    with pytest.raises(study.InputError, match="needs its state"):
        agent.act(seen.numpy())
