"""An environment that shows each of its steps: in a window, as text, or as the frames of a GIF."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from inspect import signature
from io import BytesIO
from pathlib import Path
from typing import Any

import gymnasium
from PIL import Image

from study.core.errors import InputError, unknown
from study.deep.config import TrainingConfig
from study.deep.environments import users_environment
from study.deep.wrappers import Environment
from study.runs.store import Store, writing_to

_CHOICES = ("auto", "human", "ansi", "none")
_LONGEST_SIDE = 600
_MOST_FRAMES = 2000
"""Pillow holds a whole GIF in memory, at a byte for each pixel."""
_SHORTEST_FRAME = 20
"""Milliseconds. Browsers slow down a GIF that is faster."""


@contextmanager
def watched(config: TrainingConfig, asked: str, record: Any) -> Iterator[Environment]:
    """The user's environment. A recording is written when the block ends."""
    if record and (Path(record).suffix.lower() != ".gif" or not Path(record).parent.is_dir()):
        raise InputError(f"--record takes a file NAME.gif in a folder that exists, not {record}.")
    with users_environment(config) as env:
        # Observations may be made from the frames, so an environment that has those keeps them.
        has_frames = env.render_mode == "rgb_array"
        offered = ["rgb_array"] if has_frames else env.metadata.get("render_modes") or []
    mode = _chosen_mode(asked, offered, bool(record))
    frames: list[Image.Image] = []
    with _rendering(config, "rgb_array" if has_frames else mode) as env:
        if record:
            yield _Showing(env, partial(_keep, frames))
            _write(frames, env.metadata.get("render_fps") or 10, Path(record))
        elif mode == "rgb_array":
            with gymnasium.wrappers.HumanRendering(env) as window:
                yield window
        else:
            yield _Showing(env, print) if mode == "ansi" else env


def _chosen_mode(asked: str, offered: list[str], records: bool) -> str | None:
    """The environment's own mode that gives what is asked, or None to show nothing."""
    if asked not in _CHOICES:
        raise unknown("render mode", asked, _CHOICES)
    if asked == "auto":
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        # Gymnasium's own environments draw with pygame, which it does not install.
        wanted = ["human", "rgb_array"] if has_display and find_spec("pygame") else []
        wanted += ["ansi"] if sys.stdout.isatty() else []
    else:
        wanted = {"human": ["human", "rgb_array"], "ansi": ["ansi"], "none": []}[asked]
    wanted = ["rgb_array"] if records else wanted
    mode = next((each for each in wanted if each in offered), None)
    if mode is None and (records or asked in ("human", "ansi")):
        raise InputError(
            f"This needs the render mode {wanted[0]}, and the environment's metadata lists "
            f"{', '.join(offered) or 'none'}."
        )
    return mode


def _rendering(config: TrainingConfig, mode: str | None) -> Environment:
    """A function without the argument `render_mode` has the mode set in what it returns."""
    factory = config.env.target
    is_id = getattr(factory, "func", None) is gymnasium.make
    if mode and (is_id or "render_mode" in signature(factory).parameters):
        with_mode = replace(config.env, target=partial(factory, render_mode=mode))
        config = config.model_copy(update={"env": with_mode})
    env = users_environment(config)
    if mode and env.render_mode != mode:
        env.unwrapped.render_mode = mode
    return env


class _Showing(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Environment, show: Callable[[Any], None]) -> None:
        super().__init__(env)
        self._show = show

    def reset(self, **arguments: Any) -> Any:
        start = self.env.reset(**arguments)
        self._show(self.env.render())
        return start

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self._show(self.env.render())
        return outcome


def _keep(frames: list[Image.Image], pixels: Any) -> None:
    if len(frames) < _MOST_FRAMES:
        frame = Image.fromarray(pixels.astype("uint8")).convert("RGB")
        frame.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        frames.append(frame.quantize(method=Image.Quantize.FASTOCTREE))


def _write(frames: list[Image.Image], rate: float, path: Path) -> None:
    gif = BytesIO()
    duration = max(_SHORTEST_FRAME, 1000 / rate)
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0)
    store = Store.at(path.parent)
    with writing_to(store):
        store.write(path.name, gif.getvalue())
    limit = ", which is the most that a recording holds" if len(frames) == _MOST_FRAMES else ""
    print(f"{path} has {len(frames):,} frames{limit}.")
