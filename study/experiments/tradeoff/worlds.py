"""The arrays that the compiled kernel takes: a POMDP, and the histories of one memory."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study.core.arrays import Floats
from study.kernels.windows import Windows, World
from study.models.mdp import MDP
from study.models.pomdp import POMDP


class Scaled(NamedTuple):
    """A `world` whose rewards r stand for `lowest` + `unit`·r."""

    world: World
    lowest: float
    unit: float

    def original(self, values: Any, discount: float) -> Any:
        """Values of the world, in the model's own rewards."""
        return self.unit * values + self.lowest / (1 - discount)


def scaled_world(model: MDP, n_obs: int | None) -> Scaled:
    """A POMDP with its own sensor, or an MDP in which state s shows s mod `n_obs`."""
    entries = model.entries
    lowest = float(entries.reward.min())
    unit = float(np.ptp(entries.reward)) or 1.0
    totals = np.bincount(entries.pair, entries.probability)
    world = World(
        R=np.ascontiguousarray((model.R - lowest) / unit),
        start=model.start.copy(),
        first=entries.first_of_pairs().astype(int),
        successor=entries.successor.astype(int),
        probability=entries.probability / totals[entries.pair],
        reward=(entries.reward - lowest) / unit,
        sensors=_sensors(model, n_obs),
    )
    return Scaled(world, lowest, unit)


def with_noise(world: World, noise: float, observes_start: bool) -> World:
    """`POMDP.with_noise`, for a world. The blank observation of an unseen start stays as it is."""
    sensors = world.sensors.copy()
    real = sensors if observes_start else sensors[:-1, :, :-1]
    real *= 1 - noise
    real += noise / real.shape[2]
    return world._replace(sensors=sensors)


def observes_start(model: MDP) -> bool:
    return not isinstance(model, POMDP) or model.observes_start


@lru_cache(maxsize=8)
def windows_of(n_symbols: int, n_actions: int, memory: int, observes_start: bool) -> Windows:
    """Number every history of up to `memory` observations, and every context between two.

    If the start is not observed, the last symbol is a blank that is seen then and never again.
    """
    later_symbols = range(n_symbols if observes_start else n_symbols - 1)
    first_symbols = later_symbols if observes_start else [n_symbols - 1]
    n_kept = 2 * memory - 1  # Observations and the actions between them.
    contexts: list[tuple[int, ...]] = [()]
    context_numbers: dict[tuple[int, ...], int] = {(): 0}
    history_numbers: dict[tuple[int, ...], int] = {}
    history_rows = []
    context_rows = []
    for context in contexts:  # The list grows as new contexts turn up.
        row = [-1] * n_symbols
        for symbol in later_symbols if context else first_symbols:
            history = (*context, symbol)[-n_kept:]
            if history not in history_numbers:
                history_numbers[history] = len(history_numbers)
                # The sensor depends on the last action, so even a memory of 1 keeps it this long.
                onward = [(*history, a)[-max(n_kept - 1, 1) :] for a in range(n_actions)]
                for following in onward:
                    if following not in context_numbers:
                        context_numbers[following] = len(contexts)
                        contexts.append(following)
                context_rows.append([context_numbers[following] for following in onward])
            row[symbol] = history_numbers[history]
        history_rows.append(row)
    last_actions = [context[-1] if context else n_actions for context in contexts]
    return Windows(np.array(history_rows), np.array(context_rows), np.array(last_actions))


def _sensors(model: MDP, n_obs: int | None) -> Floats:
    S, A = model.R.shape
    if not isinstance(model, POMDP):
        n_obs = n_obs or S
        return np.tile(np.eye(n_obs)[np.arange(S) % n_obs], (A + 1, 1, 1))
    after_actions = model.O.toarray().reshape(S, A, -1).swapaxes(0, 1)
    if model.observes_start:
        return np.ascontiguousarray(np.concatenate([after_actions, after_actions[:1]]))
    sensors = np.zeros((A + 1, S, model.n_observations + 1))
    sensors[:-1, :, :-1] = after_actions
    sensors[-1, :, -1] = 1
    return sensors
