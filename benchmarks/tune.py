"""The search of `tune` beside random search with twice as many agents, and RL Zoo's settings.

    python -m benchmarks.tune [TASK]...

Every task has three seeds. Random search gives one agent to each candidate. Each method's choice
then trains fresh agents. A task's returns are normalised to 0 for a random policy, and 1 for the
best of all the choices. Agents train in this process, since Ray changes no number.
"""

import sys
from itertools import product
from statistics import fmean

import gymnasium
import numpy as np
import pandas as pd

from cluster import search
from cluster.ppo import trainer_named
from study.experiments import tune
from study.experiments.candidates import CONFIRMATION, Candidate
from study.experiments.tune import Allotment, TuneConfig
from study.framework.stages import to_the_end

SEEDS = range(3)
N_SEARCHED = 24
N_FRESH = 4


class Packing(gymnasium.Env):
    """Twelve times, one of five parcels that still fits is loaded, or none. The rest are masked."""

    observation_space = gymnasium.spaces.Box(0, 1, (12,), np.float32)
    action_space = gymnasium.spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.left = 2.0, 12
        return self._offer(), {}

    def step(self, action):
        value = 0.0
        if action < 5:
            self.room, value = self.room - self.sizes[action], self.values[action]
        self.left -= 1
        return self._offer(), float(value), not self.left, False, {}

    def action_masks(self):
        return np.append(self.sizes <= self.room, True)

    def _offer(self):
        self.sizes, self.values = self.np_random.random((2, 5))
        return np.float32([*self.sizes, *self.values, self.room / 2, self.left / 12])


TASKS = {
    "pendulum": {"env": "Pendulum-v1", "total_steps": 40_000},
    "acrobot": {"env": "Acrobot-v1", "total_steps": 12_000},
    "lake": {"env": "FrozenLake-v1", "total_steps": 15_000, "n_eval_episodes": 50},
    "packing": {"env": Packing, "total_steps": 12_000, "n_eval_episodes": 50},
    "repeat": {"env": "popgym:popgym-RepeatPreviousEasy-v0", "total_steps": 12_000},
    "higher": {"env": "popgym:popgym-HigherLowerEasy-v0", "total_steps": 12_000},
}
"""The search was designed on none of them."""
ZOO = {"pendulum": Candidate(0.9, 0.95, 1, 1e-3, 10), "acrobot": Candidate(0.99, 0.94, 1, 3e-4, 4)}
"""RL Zoo's values of the five settings. Its batches differ, and it trains for longer."""


def trained(config, allotments):
    """The config with these in its plan, their agents' returns, and any random policy's."""
    n_before = len(tune.units(config, config.interface()))
    config = config.model_copy(update={"plan": (*config.plan, *allotments)})
    returns, random = {}, []
    for unit in tune.units(config, config.interface())[n_before:]:
        tables = to_the_end(tune.measure(config, unit, trainer_named))
        for row in tables["agents"]:
            candidate = Candidate._make(row[name] for name in Candidate._fields)
            returns.setdefault(candidate, []).append(row["mean_return"])
        random += [row["episode_return"].mean() for row in tables["random"]]
    return config, returns, random


def searched(config):
    scores = {}
    while (allotments := search.next_round(config, scores))[0].round < CONFIRMATION:
        config, returns, _ = trained(config, allotments)
        for candidate, own in returns.items():
            scores.setdefault(candidate, []).extend(own)
    return config, search.leader(config, scores)


def compare(name, seed):
    settings = {"n_eval_episodes": 8, "group_size": 10, "n_agents": N_FRESH, "seed": seed}
    config = TuneConfig.parse(settings | TASKS[name])
    budget = (N_SEARCHED + 2 * N_FRESH) * config.n_iterations * config.batch_size
    config, ours = searched(config.model_copy(update={"budget": budget}))
    space = list(product(*config.axes.values()))
    drawn = np.random.default_rng(seed).permutation(len(space))[: 2 * N_SEARCHED]
    tries = [Allotment(0, *space[i], 1) for i in drawn]
    _, scores, _ = trained(config.model_copy(update={"plan": ()}), tries)
    choices = {"tune": ours, "random search": max(scores, key=scores.get)}
    choices |= {"default": config.default} | ({"zoo": ZOO[name]} if name in ZOO else {})
    fresh = [Allotment(CONFIRMATION, *each, N_FRESH) for each in dict.fromkeys(choices.values())]
    # A seed of its own keeps these agents apart from those of both searches.
    _, returns, random = trained(config.model_copy(update={"plan": (), "seed": seed + 99}), fresh)
    row = {method: fmean(returns[choice]) for method, choice in choices.items()}
    print(f"{name}, seed {seed}: {ours}", {k: round(v, 3) for k, v in row.items()}, flush=True)
    return row | {"random policy": random[0]}


def main(names):
    shares = {}
    for name in names:
        returns = pd.DataFrame([compare(name, seed) for seed in SEEDS])
        print(returns.mean().round(3).to_string(), flush=True)
        floor = returns.pop("random policy").mean()
        gains = returns - floor
        shares[name] = gains.mean() / gains.max(axis=None)
    table = pd.DataFrame(shares).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or list(TASKS))
