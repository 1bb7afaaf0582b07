"""A first look at the user's environment: whether it works, and what its `Interface` is."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, pairwise
from math import ceil

from gymnasium import spaces
from gymnasium.utils import passive_env_checker as checker
from gymnasium.wrappers import (
    FlattenObservation,
    FrameStackObservation,
    ReshapeObservation,
    TimeLimit,
)

from study.core.errors import InputError
from study.deep.actions import ActionCode, action_space_of
from study.deep.config import PPOConfig
from study.deep.environments import users_environment
from study.deep.interface import Frames, Interface
from study.deep.masks import MaskSource, mask_source, refuse_late_mask
from study.deep.random_play import CHECKED_STEPS, random_policy, random_steps
from study.deep.spaces import Flattener
from study.deep.stored_spaces import describe
from study.deep.wrapper_checks import check_state, reward_wrapper
from study.deep.wrappers import Environment, RewardMeter, wrappers_of
from study.framework.extensions import users_traceback

_WATCHED_STEPS = 10_000
"""How long a random policy waits for episodes to end. It is a tenth of an agent's training."""
_WATCHED_EPISODES = 5
_SHORTEST_LIMIT = 1000
_ROOM = 4
"""Our limit is this many times the longest episode seen. If lengths are geometric and five were
seen, one more episode in 126 is cut: 1 / C(4 + 5, 5)."""
_DECORATION = re.compile(r"\x1b\[[\d;]*m|WARN: ")


def interface_of(config: PPOConfig) -> Interface:
    """Raises `InputError` if the environment is broken, or the settings do not fit it."""
    with _naming_faults(config.env.label), users_environment(config) as env:
        checker.check_observation_space(env.observation_space)
        checker.check_action_space(env.action_space)
        flattener = Flattener(env.observation_space)
        actions = ActionCode(action_space_of(env))
        interface = Interface(
            observation_space=describe(env.observation_space),
            n_observed=flattener.length,
            frames=_frames(config, env),
            actions=actions,
            masked_dimensions=config.masked_dimensions,
            noise_scale=config.noise_scale,
            memory=config.memory,
            time_limit=_WATCHED_STEPS,
            mask_source=_try_one_step(config, env, actions),
        )
        meters = [RewardMeter.on(layer) for layer in (*wrappers_of(env), env.unwrapped)]
        time_limit, notes = _time_limit(config, env, interface)
        name, about_rewards = reward_wrapper(config, env, [meter.total for meter in meters])
        interface = replace(interface, time_limit=time_limit, reward_wrapper=name)
        notes += about_rewards + check_state(config, env, interface)
    _check_fit(config, interface)
    return replace(interface, notes=(*notes, *_about_spaces(interface, flattener)))


def _about_spaces(interface: Interface, flattener: Flattener) -> Iterator[str]:
    if flattener.left_out:
        yield f"Agents do not see what has no fixed numeric form: {', '.join(flattener.left_out)}."
    if interface.actions.is_unbounded:
        yield (
            f"The action space {interface.actions.space!s:.80} lacks a bound, so agents explore it "
            "in steps of about 1. If good actions are far larger or smaller, give it bounds."
        )
    if interface.mask_source:
        yield f"Agents and the random policy take only actions that {interface.mask_source} allows."


def _check_fit(config: PPOConfig, interface: Interface) -> None:
    n_sensed = interface.n_sensed
    scope = " of one frame" if interface.frames.size > 1 else ""
    if config.noise_scale is not None and len(config.noise_scale) != n_sensed:
        raise InputError(
            f"noise_scale must hold one number for each of {n_sensed} dimensions{scope}."
        )
    if max(config.masked_dimensions, default=0) >= n_sensed:
        raise InputError(f"masked_dimensions{scope} must lie in 0 to {n_sensed - 1}.")


def _frames(config: PPOConfig, env: Environment) -> Frames:
    """Without noise or a mask, a stack is a vector like any other."""
    wrappers = list(wrappers_of(env))
    stacks = [each for each in wrappers if isinstance(each, FrameStackObservation)]
    if not stacks or not (any(config.sigmas) or config.masked_dimensions):
        return Frames()
    stack = stacks[0]
    keeps_order = all(
        isinstance(each, (FlattenObservation, ReshapeObservation))
        or each.observation_space == each.env.observation_space
        for each in wrappers[: wrappers.index(stack)]
    )
    # Gymnasium stacks each part of a Dict or Tuple by itself.
    is_in_parts = isinstance(stack.observation_space, (spaces.Dict, spaces.Tuple))
    if len(stacks) > 1 or is_in_parts or not keeps_order:
        raise InputError(
            "The sensor cannot tell the frames of this environment's stack apart. "
            f"Leave FrameStackObservation out, and set memory={stack.stack_size}."
        )
    return Frames(stack.stack_size, repeats_first=stack.padding_type == "reset")


@contextmanager
def _naming_faults(label: str) -> Iterator[None]:
    """Makes one message of any failure inside the block, with what Gymnasium's checker found."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            texts = (str(warning.message) for warning in caught)
            found = dict.fromkeys(_DECORATION.sub("", t).strip() for t in texts if "WARN: " in t)
            cause = f"\n{users_traceback(error)}"
            if found or isinstance(error, AssertionError):
                cause = f" {type(error).__name__}: {error}"
            if found:
                cause += f"\nGymnasium's checker says: {' '.join(found)}"
            raise InputError(f"The environment {label} does not work.{cause}") from error


def _try_one_step(config: PPOConfig, env: Environment, code: ActionCode) -> MaskSource | None:
    """Gymnasium's checks of `reset` and `step`, with a legal action. Returns where masks are.

    The checker only warns of Gymnasium's old interface, so that is refused here.
    """
    start = checker.env_reset_passive_checker(env, seed=0, options=None)
    if not isinstance(start, tuple) or len(start) != 2:
        raise TypeError("reset() must return (observation, info).")
    observation, info = start
    source = mask_source(env, info) if config.action_masks else None
    mask = source.read(env, observation, info, code) if source else None
    outcome = checker.env_step_passive_checker(env, random_policy(code)(mask))
    if len(outcome) != 5:
        raise TypeError("step() must return (observation, reward, terminated, truncated, info).")
    if config.action_masks and not source:
        refuse_late_mask(step_info=outcome[4])
    return source


def _time_limit(config: PPOConfig, env: Environment, interface: Interface) -> tuple[int, list[str]]:
    """The environment's own limit or the user's. With neither, one that few episodes reach.

    Evaluation waits for every episode to end, so there must be one. A random policy plays
    meanwhile, which also finds a NaN that comes early. The notes are for the user.
    """
    limits = [each._max_episode_steps for each in wrappers_of(env) if isinstance(each, TimeLimit)]
    own = min(limits, default=None)
    asked = config.max_episode_steps
    if own or asked:
        steps = min(limit for limit in (own, asked) if limit)
        _random_lengths(TimeLimit(env, steps), interface, CHECKED_STEPS)
        if asked and asked > steps:
            return steps, [f"The environment's own limit cuts episodes at {steps:,} steps."]
        return steps, []

    lengths = _random_lengths(env, interface, _WATCHED_STEPS)
    if lengths:
        steps = _SHORTEST_LIMIT * ceil(_ROOM * max(lengths) / _SHORTEST_LIMIT)
        seen = f"A random policy's episodes ended within {max(lengths):,}."
    else:
        steps = _SHORTEST_LIMIT
        seen = f"A random policy's episode had not ended after {_WATCHED_STEPS:,}."
    return steps, [
        f"The environment states no time limit, so episodes are cut at {steps:,} steps. {seen} "
        "Set max_episode_steps to choose the limit."
    ]


def _random_lengths(env: Environment, interface: Interface, most_steps: int) -> list[int]:
    """The lengths of the first few episodes of a random policy."""
    steps = enumerate(islice(random_steps(env, interface), most_steps), start=1)
    ends = islice((count for count, step in steps if step.has_ended), _WATCHED_EPISODES)
    return [end - start for start, end in pairwise([0, *ends])]
