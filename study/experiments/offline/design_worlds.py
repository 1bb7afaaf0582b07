"""The worlds that `recommend` was designed on, and two controls."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import exp, factorial

import numpy as np

from study.core.arrays import Rng
from study.experiments.offline.rules import Transition, habit, tabulate, within
from study.experiments.offline.world import LoggedWorld, certain, exploring, uniform
from study.models.abstraction import modulo_map
from study.models.families import Fixed
from study.models.mdp import END, MDP
from study.planning.exact import solve


def wet_chicken() -> LoggedWorld:
    """A canoeist on a river of 5 × 5 cells earns more the nearer it is to the waterfall.

    Across the river the current grows as the turbulence falls. Going over returns it to the start.
    """
    paddling = {"drift": (0, 0), "hold": (-1, 0), "back": (-2, 0), "left": (0, -1), "right": (0, 1)}

    def outcomes(state: tuple[int, int], action: str) -> Iterator[Transition]:
        along, lane = state
        forward, sideways = paddling[action]
        current = 0.6 * lane
        turbulence = 3.5 - current
        centre = along + forward + current
        # The canoe lands uniformly within `turbulence` of the centre, and is rounded to a cell.
        reached_by = np.clip((np.arange(5) + 0.5 - centre + turbulence) / (2 * turbulence), 0, 1)
        for cell, chance in enumerate(np.diff(reached_by, prepend=0)):
            yield Transition(chance, (cell, within(lane + sideways, 0, 4)), cell)
        yield Transition(1 - reached_by[-1], (0, 0), 0)

    def cautious(state: tuple[int, int]) -> str:
        along, lane = state
        if lane != 2:
            return "right" if lane < 2 else "left"
        return ("drift", "drift", "hold", "back", "back")[along]

    mdp = tabulate(list(product(range(5), range(5))), list(paddling), outcomes, [(0, 0)])
    return LoggedWorld(mdp, habit(mdp, cautious, 0.2), discount=0.95, max_steps=50)


def goal_maze(rng: Rng) -> LoggedWorld:
    """50 states with 4 actions and 4 random next states. The goal pays 1 and ends the episode."""
    places = [*range(50), END]
    beside_the_goal = rng.integers(1, 50)

    def outcomes(state: int, action: int) -> Iterator[Transition]:
        if (state, action) == (beside_the_goal, 0):
            yield Transition(1, END, 1)
            return
        targets = rng.choice(len(places), 4, replace=False)
        for target, chance in zip(targets, rng.dirichlet(np.ones(4)), strict=True):
            yield Transition(chance, places[target], places[target] == END)

    mdp = tabulate(range(50), range(4), outcomes, [0])
    is_known = rng.random(mdp.n_states) < 0.8
    usual = np.where(is_known, solve(mdp, 0.95).policy, rng.integers(4, size=mdp.n_states))
    return LoggedWorld(mdp, exploring(mdp, certain(mdp, usual), 0.3), discount=0.95, max_steps=50)


def river_swim() -> LoggedWorld:
    """Six states in a row: a crumb at the near end, and a prize upstream."""

    def outcomes(state: int, action: str) -> list[Transition]:
        if action == "down":
            return [Transition(1, max(state - 1, 0), 0.005 * (state == 0))]
        moves = {0: {0: 0.4, 1: 0.6}, 5: {-1: 0.4, 0: 0.6}}.get(state, {-1: 0.05, 0: 0.6, 1: 0.35})
        return [Transition(chance, state + move, state == 5) for move, chance in moves.items()]

    mdp = tabulate(range(6), ["down", "up"], outcomes, range(6))
    return LoggedWorld(mdp, uniform(mdp), discount=0.99, max_steps=19)


def fixed(rng: Rng) -> LoggedWorld:
    """The first paper's Fixed(10, 3), with noisy rewards."""
    mdp = Fixed(10, 3)(rng)
    return LoggedWorld(mdp, uniform(mdp), discount=0.99, max_steps=10, noise=0.1)


def shop() -> LoggedWorld:
    """A shelf of 20 with Poisson demand and lost sales, run by a rule that orders too much."""
    demands = np.array([exp(-4) * 4**count / factorial(count) for count in range(30)])
    demands /= demands.sum()

    def outcomes(stock: int, order: int) -> Iterator[Transition]:
        offered = min(stock + order, 20)
        purchase = order + 2 if order else 0
        for sold in range(offered + 1):
            chance = demands[sold] if sold < offered else demands[offered:].sum()
            left = offered - sold
            yield Transition(chance, left, 3 * sold - purchase - 0.3 * left)

    mdp = tabulate(range(21), range(9), outcomes, [5])
    logger = habit(mdp, lambda stock: within(12 - stock, 0, 8), 0.25)
    return LoggedWorld(mdp, logger, discount=0.95, max_steps=50)


def queue() -> LoggedWorld:
    """Up to 29 jobs and three speeds of service, run too slowly."""
    chance_to_serve = (0.25, 0.45, 0.7)
    cost_of_speed = (0, 0.4, 1.5)

    def outcomes(jobs: int, speed: int) -> Iterator[Transition]:
        serves = chance_to_serve[speed] if jobs else 0
        reward = -0.2 * jobs - cost_of_speed[speed]
        for arrived, served in product((0, 1), (0, 1)):
            chance = (0.35 if arrived else 0.65) * (serves if served else 1 - serves)
            yield Transition(chance, within(jobs + arrived - served, 0, 29), reward)

    mdp = tabulate(range(30), range(3), outcomes, [3])
    logger = habit(mdp, lambda jobs: min(jobs // 5, 2), 0.2)
    return LoggedWorld(mdp, logger, discount=0.97, max_steps=100, noise=0.3)


def retention() -> LoggedWorld:
    """A subscriber pays 10 a month until they leave. A state is (engagement, habit of vouchers).

    A voucher keeps them now, and teaches them to leave in a month without one. The firm sends one
    to anybody whose engagement is low.
    """
    cost = {"nothing": 0, "email": 0.3, "voucher": 6}
    chance_to_engage = {"nothing": 0.1, "email": 0.22, "voucher": 0.25}

    def outcomes(state: tuple[int, int], action: str) -> Iterator[Transition]:
        engagement, spoiled = state
        leaves = (0.2, 0.12, 0.06, 0.03, 0.015)[engagement]
        if action == "voucher":
            leaves *= 0.4
            habits = {min(spoiled + 1, 3): 1.0}
        else:
            leaves *= 1 + 0.5 * spoiled
            habits = {spoiled - 1: 0.3, spoiled: 0.7} if spoiled else {0: 1.0}
        up = chance_to_engage[action]
        down = 0.3 if action == "email" and engagement >= 3 else 0.18  # Emails tire the keen.
        yield Transition(leaves, END, -cost[action])
        for move, chance in ((1, up), (-1, down), (0, 1 - up - down)):
            for habit_now, share in habits.items():
                following = (within(engagement + move, 0, 4), habit_now)
                yield Transition((1 - leaves) * chance * share, following, 10 - cost[action])

    states = list(product(range(5), range(4)))
    mdp = tabulate(states, list(cost), outcomes, [(1, 0), (2, 0), (3, 0)])
    logger = habit(mdp, lambda state: "voucher" if state[0] <= 2 else "nothing", 0.15)
    return LoggedWorld(mdp, logger, discount=0.98, max_steps=36, noise=2)


def no_choice(rng: Rng) -> LoggedWorld:
    """`fixed` with two copies of one action, so every claim of an improvement is false."""
    world = fixed(rng)
    return replace(world, mdp=MDP(world.mdp.P[:, [0, 0]], world.mdp.R[:, [0, 0]]))


def hidden_state(rng: Rng) -> LoggedWorld:
    """`fixed` with its 10 states seen as 4, so the logged state is not Markov."""
    world = fixed(rng)
    return replace(world, max_steps=50, seen_as=modulo_map(world.mdp, 4))
