"""The built-in worlds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, TypeVar

from study.core.arrays import Rng
from study.experiments.offline import design_worlds, feature_worlds, held_out_worlds, traps
from study.experiments.offline.feature_world import FeatureWorld
from study.experiments.offline.world import LoggedWorld

_World = TypeVar("_World")


@dataclass(frozen=True)
class Recipe:
    """`make` is called for each repeat. `n_episodes` are the default sizes of its logs."""

    make: Callable[[Rng], LoggedWorld | FeatureWorld]
    group: Literal["design", "held-out", "control", "trap", "twin", "features", "feature-control"]
    n_episodes: tuple[int, ...]
    share_of_repeats: float = 1
    """Less than 1 for a world whose logs are costly."""


def _constant(make: Callable[[], _World]) -> Callable[[Rng], _World]:
    once = cache(make)
    return lambda rng: once()


def _pair(name: str, trap: Callable[..., LoggedWorld], size: int, **twin: Any) -> dict[str, Recipe]:
    """A trap, and the twin that these arguments make of it."""
    return {
        name: Recipe(_constant(trap), "trap", (size,)),
        f"{name}-twin": Recipe(_constant(partial(trap, **twin)), "twin", (size,)),
    }


WORLDS = {
    "wet-chicken": Recipe(_constant(design_worlds.wet_chicken), "design", (10, 40, 200)),
    "goal-maze": Recipe(design_worlds.goal_maze, "design", (20, 100)),
    "river-swim": Recipe(_constant(design_worlds.river_swim), "design", (5, 50)),
    "fixed": Recipe(design_worlds.fixed, "design", (10, 100)),
    "shop": Recipe(_constant(design_worlds.shop), "design", (10, 100)),
    "queue": Recipe(_constant(design_worlds.queue), "design", (5, 50)),
    "retention": Recipe(_constant(design_worlds.retention), "design", (50, 300, 2000)),
    "pricing": Recipe(_constant(held_out_worlds.pricing), "held-out", (50, 300, 2000)),
    "dosing": Recipe(_constant(held_out_worlds.dosing), "held-out", (20, 120, 800)),
    "battery": Recipe(_constant(held_out_worlds.battery), "held-out", (2, 8, 40)),
    "no-choice": Recipe(design_worlds.no_choice, "control", (10, 30, 100, 300)),
    "hidden-state": Recipe(design_worlds.hidden_state, "control", (100,)),
    "streaming": Recipe(_constant(feature_worlds.Streaming), "features", (70, 250), 0.25),
    "fishery": Recipe(_constant(feature_worlds.Fishery), "features", (50, 200), 0.25),
    "idle-orders": Recipe(_constant(feature_worlds.IdleOrders), "feature-control", (100,)),
    **_pair("unmarked-endings", traps.unmarked_endings, 400, marks_ends=True),
    **_pair("one-action-each", traps.one_action_each, 50, effect=2, chances=(0.4, 0.6)),
    **_pair("rollout", traps.rollout, 4000, effect=1.5),
    **_pair("schedule", traps.schedule, 700, late_bonus=1),
    **_pair("coarse-bins", traps.coarse_bins, 4000, effect=1.5),
    **_pair("unused-column", traps.unused_column, 400, effect=1),
    **_pair("propensities", traps.propensities, 400, effect=1),
    **_pair("lasting-cause", partial(traps.confounded, 1), 400, effect=1, windfall=0),
    **_pair("fading-cause", partial(traps.confounded, 0.9), 400, effect=1, windfall=0),
    **_pair("heavy-tail", traps.heavy_tail, 1500, n_sizes=3),
    **_pair("building-harm", traps.building_harm, 200, harm=0),
}
