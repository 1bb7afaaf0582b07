"""How much of the possible gain `recommend` and its rivals get from a log, and how honest it is."""

from dataclasses import replace
from functools import cache
from math import ceil
from typing import NamedTuple
from zlib import crc32

import pyarrow as pa

from study.core.streams import Purpose, stream
from study.experiments.offline.catalog import WORLDS
from study.experiments.offline.config import MODELS, OfflineConfig
from study.experiments.offline.trials import trial
from study.experiments.offline.world import LoggedWorld
from study.framework.experiment import Experiment, Unit, blocks
from study.framework.tables import Tables, real, text, whole

_REPEATS_PER_UNIT = 5
_KEYS = text("world", "group") | whole("n_episodes", "repeat")
TABLES = {
    "policies": pa.schema(_KEYS | text("method") | real("improvement", "share")),
    "verdicts": pa.schema(
        _KEYS
        | whole("n_transitions")
        | real("logged_value", "optimal_value")
        | text("verdict", "markov")
        | whole("memory")
        | real("estimated_improvement", "improvement_at_least", "plug_in_promise")
    ),
}


class UnitWorld(NamedTuple):
    """The name of a unit's world, and the world itself if it is the user's."""

    name: str
    world: LoggedWorld | None = None


def units(config: OfflineConfig) -> list[Unit]:
    planned = [
        unit
        for name in config.worlds
        for unit in blocks(
            ceil(config.repeats * WORLDS[name].share_of_repeats),
            _REPEATS_PER_UNIT,
            f"{name}-",
            UnitWorld(name),
        )
    ]
    if config.models:
        own_world = cache(config.own_world)
        # A user's model may be large, so each repeat is a unit. They take the models in turn.
        for unit in blocks(config.repeats, 1, f"{MODELS}-"):
            world = own_world(unit.ids.start % len(config.models.models))
            planned.append(replace(unit, data=UnitWorld(MODELS, world)))
    return planned


def measure(config: OfflineConfig, unit: Unit) -> Tables:
    name, own_world = unit.data
    group = "own" if own_world else WORLDS[name].group
    key = crc32(name.encode())
    tables: Tables = {table: [] for table in TABLES}
    for repeat in unit.ids:
        world = own_world or WORLDS[name].make(stream(config.seed, Purpose.MODELS, key, repeat))
        for size in config.sizes(name):
            rng = stream(config.seed, Purpose.SAMPLES, key, repeat, size)
            policies, verdict = trial(world, size, rng)
            keys = {"world": name, "group": group, "n_episodes": size, "repeat": repeat}
            tables["policies"].append(keys | policies)
            tables["verdicts"].append(keys | verdict)
    return tables


EXPERIMENT = Experiment(
    "offline", OfflineConfig, TABLES, units, measure, counts="repeats", growable="repeats"
)
