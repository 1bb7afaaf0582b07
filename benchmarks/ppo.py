"""The batched trainer beside Rejax and Stable-Baselines3, with the paper's settings."""

import os
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks.timing import WORKERS, command, side_by_side
from study.deep.batched import BatchedTraining
from study.deep.checking import interface_of
from study.deep.config import Member, PPOConfig
from study.deep.trial import Assignment, Trial

PAPER = PPOConfig(trainer="batched")
PENDULUM = PPOConfig(trainer="batched", env="Pendulum-v1", gammas=0.9, gae_lambda=0.95, sigmas=0)
"""With RL Zoo's γ and λ."""
PENDULUM_AGENTS = 4
TURN_ITERATIONS = 20
"""A step costs the same early and late, and short turns share a noisy machine more fairly."""
TURN_STEPS = TURN_ITERATIONS * PAPER.batch_size
REJAX_GROUPS = (5, 25)
COMMAND_AGENTS = 60


def members(config, count):
    return [Member(max(config.gammas), 0, seed, config.gae_lambda) for seed in range(count)]


def ours(config, n_agents):
    """A function that takes one turn of a group."""
    group = BatchedTraining(config, interface_of(config), members(config, n_agents))
    return lambda: [group.advance() for _ in range(TURN_ITERATIONS)]


def stable_baselines3(config, seed=0):
    return PPO(
        "MlpPolicy",
        make_vec_env(config.env.label, config.n_envs),
        learning_rate=lambda remaining: config.learning_rate * remaining,
        clip_range=lambda remaining: config.clip_range * remaining,
        n_steps=config.rollout_steps,
        batch_size=config.batch_size,
        n_epochs=config.n_epochs,
        gamma=max(config.gammas),
        gae_lambda=config.gae_lambda,
        device="cpu",
        seed=seed,
    )


def compiled_rejax(n_agents):
    """One turn of `n_agents` under `vmap`, with no evaluation."""
    import jax
    import rejax

    algorithm = rejax.PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (PAPER.hidden_units,) * 2},
        num_envs=PAPER.n_envs,
        num_steps=PAPER.rollout_steps,
        num_epochs=PAPER.n_epochs,
        num_minibatches=1,
        learning_rate=PAPER.learning_rate,
        max_grad_norm=PAPER.max_grad_norm,
        gamma=max(PAPER.gammas),
        gae_lambda=PAPER.gae_lambda,
        ent_coef=PAPER.entropy_coefficient,
        total_timesteps=TURN_STEPS,
        eval_freq=TURN_STEPS,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: None)
    train = jax.jit(jax.vmap(algorithm.train))
    keys = jax.random.split(jax.random.PRNGKey(0), n_agents)
    return lambda: jax.block_until_ready(train(keys))


def seconds_an_agent(config, **groups):
    """For 100,000 steps. Each of `groups` is a number of agents and a turn of theirs."""
    groups["Stable-Baselines3"] = 1, partial(stable_baselines3(config).learn, TURN_STEPS)
    turns = {name: turn for name, (_, turn) in groups.items()}
    side_by_side(1, **turns)  # Compiles, and warms up.
    n_turns = config.n_iterations / TURN_ITERATIONS
    times = side_by_side(7, **turns)
    times = {name: n_turns * times[name] / size for name, (size, _) in groups.items()}
    for name, seconds in times.items():
        ratio = seconds / times["ours"]
        print(f"{config.env.label}, {name}: {seconds:.2f} s an agent, {ratio:.2f}x", flush=True)
    return times


def pendulum():
    """The time, and then the returns of whole trainings, with sampled actions."""
    seconds_an_agent(PENDULUM, ours=(5, ours(PENDULUM, 5)), alone=(1, ours(PENDULUM, 1)))
    assignment = Assignment(members(PENDULUM, PENDULUM_AGENTS), interface_of(PENDULUM))
    trial = Trial(PENDULUM, assignment, BatchedTraining)
    while not trial.is_finished:
        trial.advance()
    print("ours returns", np.round([each.returns.mean() for each in trial.evaluations]), flush=True)
    theirs = []
    for seed in range(PENDULUM_AGENTS):
        agent = stable_baselines3(PENDULUM, seed).learn(PENDULUM.total_steps)
        # Environment i starts from the seed i, as our episodes of evaluation do.
        envs = make_vec_env(PENDULUM.env.label, PENDULUM.n_eval_episodes, seed=0)
        theirs.append(evaluate_policy(agent, envs, envs.num_envs, deterministic=False)[0])
    print("Stable-Baselines3 returns", np.round(theirs), flush=True)


def main():
    # JAX has no setting for its threads, so the process keeps to one core.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    rivals = {f"Rejax in a group of {n}": (n, compiled_rejax(n)) for n in REJAX_GROUPS}
    group = PAPER.group_size, ours(PAPER, PAPER.group_size)
    times = seconds_an_agent(PAPER, ours=group, **rivals)
    pendulum()
    os.sched_setaffinity(0, cores)

    n_agents = COMMAND_AGENTS // (len(PAPER.gammas) * len(PAPER.sigmas))
    run = partial(command, "run", "ppo", "--workers", WORKERS, "--set", "trainer=batched")
    with TemporaryDirectory() as folder:
        seconds = run("--set", f"n_agents={n_agents}", "--out", folder).seconds
    theirs = COMMAND_AGENTS * times["Stable-Baselines3"] / WORKERS
    print(f"run ppo with {COMMAND_AGENTS} agents: {seconds:.0f} s, {theirs / seconds:.1f}x")


if __name__ == "__main__":
    main()
