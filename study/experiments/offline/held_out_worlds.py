"""Worlds of kinds that practitioners bring, on which `recommend` was not designed.

They stay held out only while no change to the method is chosen by its results here.
"""

from collections.abc import Iterator
from itertools import product
from math import comb

import numpy as np

from study.experiments.offline.rules import Transition, habit, tabulate, within
from study.experiments.offline.world import LoggedWorld
from study.models.mdp import END


def pricing() -> LoggedWorld:
    """Eight seats to sell in ten days, at one of four fares. A state is (days left, seats left).

    Two people look each day, and late ones pay more. The seller marks down as the day nears.
    No state comes twice in an episode, and the objective is the total.
    """
    lookers = 2

    def outcomes(state: tuple[int, int], fare: int) -> Iterator[Transition]:
        days, seats = state
        buys = float(np.exp(-((fare / (170 - 9 * days)) ** 2)))
        for wanted in range(lookers + 1):
            chance = comb(lookers, wanted) * buys**wanted * (1 - buys) ** (lookers - wanted)
            sold = min(wanted, seats)
            is_over = days == 1 or sold == seats
            yield Transition(chance, END if is_over else (days - 1, seats - sold), fare * sold)

    states = list(product(range(1, 11), range(1, 9)))
    mdp = tabulate(states, [50, 80, 110, 150], outcomes, [(10, 8)])
    logger = habit(mdp, lambda state: 110 if state[0] > 6 else 80 if state[0] > 2 else 50, 0.3)
    return LoggedWorld(mdp, logger, discount=1, max_steps=10)


def dosing() -> LoggedWorld:
    """A weekly dose should keep a blood level in range. A state is (level, dose).

    The level follows the dose with a lag. A week in range pays 1. A high level risks a bleed and a
    low one a clot, which are rare, cost 60 and end the stay. The clinic reacts to the level alone,
    and so overshoots. The lowest dose cannot be lowered, nor the highest raised.
    """
    levels = np.arange(9)

    def outcomes(state: tuple[int, int], change: int) -> Iterator[Transition]:
        level, dose = state
        if not 0 <= dose + change <= 4:
            return
        harm = 0.001 + 0.006 * max(level - 5, 0) ** 2 + 0.002 * max(3 - level, 0) ** 2
        expected = level + 0.4 * (2 * (dose + change) - level)
        weights = np.exp(-0.5 * ((levels - expected) / 0.9) ** 2)
        yield Transition(harm, END, -60)
        for reached, share in enumerate(weights / weights.sum()):
            yield Transition((1 - harm) * share, (reached, dose + change), 3 <= reached <= 5)

    def by_level(state: tuple[int, int]) -> int:
        level, dose = state
        change = 1 if level < 4 else -1 if level > 5 else 0
        return within(dose + change, 0, 4) - dose

    mdp = tabulate(list(product(range(9), range(5))), [-1, 0, 1], outcomes, [(0, 1), (1, 1)])
    return LoggedWorld(mdp, habit(mdp, by_level, 0.15), discount=0.97, max_steps=26)


def battery() -> LoggedWorld:
    """A battery trades on the grid. A state is (sixth of the day, charge, whether power is scarce).

    A tenth of what it stores is lost. In a scarce spell the price doubles, and now and then spikes
    tenfold. A timer charges at night and sells in the morning, and seldom does anything else.
    The logs are few and long.
    """
    usual_prices = (20, 25, 45, 30, 65, 40)

    def outcomes(state: tuple[int, int, bool], bought: int) -> Iterator[Transition]:
        period, charge, is_scarce = state
        if not 0 <= charge + bought <= 3:
            return
        sold = -bought if bought > 0 else -0.9 * bought
        scarce_next = 0.7 if is_scarce else 0.05
        spike = 0.05 if is_scarce else 0
        for factor, share in ((2 if is_scarce else 1, 1 - spike), (10, spike)):
            reward = sold * factor * usual_prices[period] - 2 * abs(bought)
            for scarcity, chance in ((True, scarce_next), (False, 1 - scarce_next)):
                yield Transition(
                    share * chance, ((period + 1) % 6, charge + bought, scarcity), reward
                )

    def timer(state: tuple[int, int, bool]) -> int:
        period, charge, _ = state
        return within(charge + (1, 1, -1, -1, 0, 0)[period], 0, 3) - charge

    states = list(product(range(6), range(4), (False, True)))
    mdp = tabulate(states, [-1, 0, 1], outcomes, [(0, 0, False)])
    return LoggedWorld(mdp, habit(mdp, timer, 0.1), discount=0.98, max_steps=360, noise=3)
