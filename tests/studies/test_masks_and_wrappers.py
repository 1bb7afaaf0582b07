"""Action masks, ranges of actions and wrappers with state, from training to the saved agent."""

import threading
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import study
from study.deep.actions import ActionCode
from study.deep.checking import interface_of
from study.deep.config import PPOConfig
from study.deep.policy import AgentPolicy
from study.policies.policy import load_policy
from tests.simulators import Clock
from tests.support import assert_goes_on, measured

QUICK = {
    "trainer": "batched",
    "gammas": 0.5,
    "sigmas": 0,
    "n_agents": 1,
    "n_eval_episodes": 20,
    "rollout_steps": 8,
    "n_epochs": 8,
    "learning_rate": 0.01,
    "hidden_units": 16,
    "total_steps": 1536,
}
BRIEF = QUICK | {"total_steps": 128, "n_epochs": 1, "n_eval_episodes": 2}


def trained(tmp_path, **settings):
    """The tables of one agent, and its policy as it comes back from a file."""
    tables = measured("ppo", **settings)
    agent = study.Agent.from_bytes(tables["weights"].weights[0])
    AgentPolicy(agent, interface_of(PPOConfig(**settings))).save(tmp_path / "policy.npz")
    return tables, load_policy(tmp_path / "policy.npz")


def played(policy, make, n_episodes=20):
    returns = [sum(step.reward for step in policy.play(make(), seed)) for seed in range(n_episodes)]
    return np.mean(returns)


class Stalls(gymnasium.Env):
    """On each of 10 days two of four stalls are open, and stall k pays k + 1. A closed one raises.

    The better open stall pays 10/3 on average, and a random one 5/2. The last mask is empty.
    """

    action_space = Discrete(4)

    def __init__(self, place):
        self.place = place
        signs = Box(0, 1, (4,))
        self.observation_space = Dict(action_mask=signs) if place == "observation" else signs
        if place == "method":
            self.action_masks = self.open_stalls

    def open_stalls(self):
        return self.open.tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.morning()

    def morning(self):
        self.open = (self.np_random.permutation(4) < 2) & (self.day < 10)
        signs = self.open.astype(np.float32)
        info = {"action_mask": self.open.astype(np.int8)} if self.place == "info" else {}
        return {"action_mask": signs} if self.place == "observation" else signs, info

    def step(self, action):
        assert self.open[action].all(), "closed"
        self.day += 1
        observation, info = self.morning()
        return observation, np.mean(action) + 1, self.day == 10, False, info


class TwoVisits(Stalls):
    action_space = MultiDiscrete([4, 4])

    def open_stalls(self):
        return self.open, self.open


@pytest.mark.parametrize(
    "make",
    [
        partial(Stalls, "observation"),
        partial(Stalls, "info"),
        lambda: wrappers.RecordEpisodeStatistics(Stalls("method")),
        partial(TwoVisits, "method"),
    ],
)
def test_masks_hold_everywhere_and_the_best_legal_play_is_learnt(make, tmp_path):
    tables, policy = trained(tmp_path, **QUICK, env=make)
    assert tables["agents"].mean_return[0] == pytest.approx(100 / 3, abs=1.5)
    assert tables["random"].episode_return.mean() == pytest.approx(25, abs=2)
    assert played(policy, make) == pytest.approx(tables["agents"].mean_return[0], abs=0.5)


@pytest.mark.parametrize("more", [{}, {"trainer": "rllib", "recurrent": True}])
def test_the_sensor_leaves_a_mask_alone_and_a_checkpoint_keeps_it(more, request):
    if more:
        request.getfixturevalue("local_ray")
    sensed = {"sigmas": 5, "masked_dimensions": [0, 3], "memory": 2, "total_steps": 192}
    assert_goes_on(BRIEF | sensed | more | {"env": partial(Stalls, "observation")}, stops=[2])


def test_a_saved_agent_must_be_given_a_mask_that_it_cannot_see(tmp_path):
    _, policy = trained(tmp_path, **BRIEF, env=partial(Stalls, "info"))
    rows = pd.DataFrame(np.ones((5, 4)))
    with pytest.raises(study.InputError, match=r"act\(observation, mask\), with info"):
        policy.episode()(np.ones(4))
    with pytest.raises(study.InputError, match="column 'action_mask'"):
        policy(rows)
    with pytest.raises(study.InputError, match="allows no action"):
        policy.episode()(np.ones(4), np.zeros(4))
    assert [policy.episode()(np.ones(4), mask) for mask in np.eye(4)] == [0, 1, 2, 3]
    assert policy(rows.assign(action_mask=list(np.eye(5, 4)))).tolist() == [0, 1, 2, 3, None]

    _, policy = trained(tmp_path, **BRIEF, env=partial(Stalls, "observation"))
    assert policy({"action_mask": list(np.eye(4))}).tolist() == [0, 1, 2, 3]
    assert policy.episode()({"action_mask": np.eye(4)[2]}) == 2


def test_taxi_is_never_fined_unless_its_masks_are_turned_off():
    taxi = BRIEF | {"env": "Taxi-v3", "max_episode_steps": 20}
    for table in ("episodes", "random"):
        assert measured("ppo", **taxi)[table].episode_return.min() >= -20
        assert measured("ppo", **taxi, action_masks=False)[table].episode_return.max() < -20


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"action_masks": lambda self: [0, 0]}, "allows no action"),
        ({"action_masks": lambda self: [5, 6]}, "must be 2 zeros and ones"),
        ({"action_masks": lambda self: [1]}, "must be 2 zeros and ones"),
        ({"action_masks": lambda self: [1], "action_space": Box(0, 1)}, "Only discrete"),
        ({"step": lambda self, a: (np.zeros(2), 0, False, False, {"action_mask": 1})}, "reset"),
        ({"__new__": lambda _: wrappers.FlattenObservation(Stalls("observation"))}, "hides it"),
    ],
)
def test_a_mask_that_cannot_be_used_is_refused(members, message):
    with pytest.raises(study.InputError, match=f"{message}.*action_masks=false"):
        interface_of(PPOConfig(env=type("Masked", (Clock,), members)))


class Valve(Clock):
    """Each of 10 steps costs a hundredth of the distance from 700. Random play gets -27.4."""

    action_space = Box(40, 1000, (1,))

    def __init__(self):
        super().__init__(length=10)

    def step(self, action):
        shown, _, *rest = super().step(None)
        return shown, -abs(action[0] - 700) / 100, *rest


@pytest.mark.parametrize("make", [Valve, lambda: wrappers.ClipAction(Valve())])
def test_a_range_far_from_zero_is_learnt(make, tmp_path):
    tables, policy = trained(tmp_path, **QUICK | {"total_steps": 3072}, env=make)
    assert tables["agents"].mean_return[0] > -7 and played(policy, make) > -7


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Box(40, 1000), [40, 40, 520, 1000, 1000]),
        (Box(40, np.inf), [40, 40, 41, 42, 44]),
        (Box(-np.inf, 5), [-3, -1, 0, 1, 3]),
        (Box(np.finfo("f").min, np.finfo("f").max), [-3, -1, 0, 1, 3]),
        (Box(7, 7), [7] * 5),
        (Box(10, 14, dtype=np.uint8), [10, 10, 12, 14, 14]),
    ],
)
def test_each_kind_of_box_is_scaled_and_remembered_as_it_was_taken(space, expected):
    code = ActionCode(space)
    chosen = np.array([[-3.0], [-1], [0], [1], [3]])
    taken = code.to_environment(chosen)
    assert taken.ravel().tolist() == expected
    np.testing.assert_allclose(
        code.as_remembered(code.to_network(taken)), code.as_remembered(chosen)
    )


def test_an_agent_from_before_scaling_acts_in_the_environments_units():
    config = PPOConfig(env=Valve)
    interface = interface_of(config)
    agent = interface.initial_agent(config, np.random.default_rng(0))
    agent.weights["policy.2.bias"][:] = 700
    stored = interface.to_json()
    del stored["scales_actions"], stored["mask_source"], stored["reward_wrapper"]
    old = AgentPolicy.from_contents(stored, agent.weights)
    again = AgentPolicy.from_contents(*old.contents())
    assert again.episode(0)(np.zeros(2)) == pytest.approx(700, abs=5)


def normalised():
    """Clock's 10 steps pay at most 1,000. The clip acts on normalised rewards, as in CleanRL."""
    return wrappers.ClipReward(wrappers.NormalizeReward(Clock(10, 100)), -10, 10)


def test_returns_are_the_environments_own(tmp_path):
    tables, policy = trained(tmp_path, **QUICK, env=normalised)
    curve = tables["curves"].mean_return.dropna()
    assert tables["random"].episode_return.mean() == pytest.approx(500, abs=100)
    for own in (tables["agents"].mean_return[0], curve.iloc[-1], played(policy, normalised)):
        assert 950 < own <= 1000


def test_a_fixed_change_of_the_reward_is_part_of_the_task_unless_it_is_named():
    class Taxed(gymnasium.Wrapper):
        def step(self, action):
            shown, reward, *rest = self.env.step(action)
            return shown, reward - self.env.length, *rest

    taxed = BRIEF | {"env": lambda: Taxed(Clock(10, 0))}
    assert "set training_wrappers=Taxed" in interface_of(PPOConfig(**taxed)).notes[-1]
    assert measured("ppo", **taxed)["agents"].mean_return[0] == -100
    assert measured("ppo", **taxed, training_wrappers="Taxed")["agents"].mean_return[0] == 0
    with pytest.raises(study.InputError, match=r"names Tax, .* are \['Taxed'\]"):
        measured("ppo", **taxed, training_wrappers="Tax")


class Gauge(Clock):
    """One step, which pays for saying whether a reading is 999 or 1,001."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.is_high = self.np_random.integers(2)
        return np.full(2, 999 + 2 * self.is_high, np.float32), {}

    def step(self, action):
        return np.full(2, 1000, np.float32), float(action - 5 == self.is_high), True, False, {}


class Centred(gymnasium.ObservationWrapper):
    """Subtracts the mean of what it has seen, and cannot be stopped."""

    def __init__(self, env):
        super().__init__(env)
        self.total, self.count = 0, 0

    def observation(self, observation):
        if getattr(self, "update_running_mean", True):
            self.total, self.count = self.total + observation, self.count + 1
        return observation - self.total / self.count


class Stoppable(Centred):
    update_running_mean = True


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeObservation, Stoppable])
def test_evaluation_and_the_saved_agent_use_the_trained_statistics(wrapper, tmp_path):
    """A new wrapper would show every first reading as 0, and the agent could only guess."""
    tables, policy = trained(tmp_path, **QUICK, env=Gauge, wrapper=wrapper)
    assert tables["agents"].mean_return[0] > 0.9 and played(policy, lambda: wrapper(Gauge())) > 0.9
    env = wrapper(Gauge())
    attached = policy.attached_to(env)
    shown = [env.observation(np.full(2, reading)) for reading in [1001] * 500 + [999]]
    assert (shown[0] == shown[-2]).all() and attached(shown[-2:], 0).tolist() == [6, 5]
    for call in (policy.episode, partial(policy, shown)):
        with pytest.raises(study.InputError, match=f"what {wrapper.__name__} learnt"):
            call()
    with pytest.raises(study.InputError, match="which this environment lacks"):
        policy.attached_to(Gauge())


def test_only_state_that_matters_and_would_be_lost_is_refused():
    class Counted(gymnasium.ObservationWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.rng, self.seen = np.random.default_rng(0), []

        def observation(self, observation):
            self.seen.append(observation)
            return observation + self.rng.random()

    class Bonus(gymnasium.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.visits = {}

        def reward(self, reward):
            self.visits[reward] = self.visits.get(reward, 0) + 1
            return reward + 1 / self.visits[reward]

    assert interface_of(PPOConfig(wrapper=Counted)).notes == ()
    for wrapper in (Centred, Bonus):
        with pytest.raises(study.InputError, match=f"{wrapper.__name__} carries state"):
            interface_of(PPOConfig(wrapper=wrapper))
    assert interface_of(PPOConfig(wrapper=Bonus, training_wrappers="Bonus")).reward_wrapper


@pytest.mark.parametrize("can_be_pickled", [True, False])
def test_statistics_go_on_from_a_checkpoint(can_be_pickled):
    def make():
        env = CartPoleEnv()
        env.lock = None if can_be_pickled else threading.Lock()
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(env))

    small = {"n_envs": 2, "rollout_steps": 32, "total_steps": 256, "max_episode_steps": 30}
    assert_goes_on(BRIEF | small | {"env": make}, stops=[2, 8])


def test_rllib_scales_actions_and_keeps_statistics_and_own_returns(local_ray, tmp_path):
    def make():
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(Valve()))

    tables, policy = trained(tmp_path, **BRIEF | {"trainer": "rllib", "total_steps": 256}, env=make)
    # An untrained agent's actions spread around 520. Unscaled they would all be 40, for -66.
    assert -45 < tables["curves"].mean_return.mean() < -25 and -45 < played(policy, make) < -25
    assert policy.agent.statistics["NormalizeObservation.0.obs_rms.count"] > 32
