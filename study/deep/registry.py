"""The `env` setting, turned into a factory of environments that can travel to a worker."""

import re
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from pydantic import ValidationInfo

from study.core.errors import InputError
from study.framework.config import base_of
from study.framework.extensions import Extension, resolve
from study.framework.fingerprint import is_users
from study.readers.gym.ids import PACKAGES, PREFIX, make, parse_id

_ID_ENDING = re.compile(r"-v\d+(\?|$)|^[\w.]+(?<!\.py):[\w/]+-[\w-]*(\?|$)")
"""A version, or a hyphen after `package:`. No name in Python has one."""


def environment_factory(value: Any, info: ValidationInfo) -> Extension:
    """From a Gymnasium id, or from the user's own callable."""
    if _is_gymnasium_id(value):
        return _registered_factory(value)
    factory = resolve(value, "environment", {}, base_of(info))
    if not callable(factory.target):
        raise InputError("give a Gymnasium id, or a function that makes an environment")
    return factory


def is_public_id(value: Any) -> bool:
    """Whether it is an id that imports nothing, or only a well-known package of environments."""
    if not _is_gymnasium_id(value):
        return False
    package = value.removeprefix(PREFIX).partition("?")[0].rpartition(":")[0]
    return not package or package in PACKAGES.values()


def _is_gymnasium_id(value: Any) -> bool:
    """A colon marks a reference such as `file.py:name`, unless the text is plainly an id."""
    if not isinstance(value, str):
        return False
    return ":" not in value or value.startswith(PREFIX) or bool(_ID_ENDING.search(value))


def _registered_factory(env_id: str) -> Extension:
    """Workers do not share this process's registry, so the factory holds the entry itself."""
    with make(env_id) as env:
        spec = gymnasium.spec(env.spec.id)
    creator: Any = spec.entry_point
    if not callable(creator):
        creator = load_env_creator(str(creator))
    _, options = parse_id(env_id)
    factory = partial(gymnasium.make, replace(spec, entry_point=creator), **options)

    if not is_users(sys.modules.get(creator.__module__)):
        name = env_id.removeprefix(PREFIX)
        return Extension(name, factory, built_in=name)
    # The user can edit what this id stands for, so the run is identified by the entry's contents.
    entry = resolve([creator, spec.kwargs, spec.max_episode_steps], "environment", {})
    return replace(entry, label=env_id, target=factory)
