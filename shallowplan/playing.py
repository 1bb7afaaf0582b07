"""`play`: episodes of the agent that `tune` found, in its run's own environment."""

from __future__ import annotations

import hmac
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from study.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from analysis.run import Run

_SIGNATURES = ".signatures"


def play(
    folder: str | os.PathLike[str],
    *,
    episodes: int = 3,
    record: str | os.PathLike[str] | None = None,
    render_mode: Literal["auto", "human", "ansi", "none"] = "auto",
    seed: int = 0,
    env: str | Callable[..., Any] | None = None,
    wrapper: str | Callable[[Any], Any] | None = None,
) -> pd.DataFrame:
    """Show or record episodes of the agent that `tune` found, and print their returns.

    The environment has the run's wrapper, noise and time limit.

    Args:
        folder: The folder or URI of a finished run of `tune`.
        episodes: How many to play.
        record: A file NAME.gif to write the frames to, in place of showing them.
        render_mode: human (a window), ansi (text) or none. auto takes the first that is possible.
        seed: Of the first episode. The others take the next ones.
        env: An id, `file.py:name` or a function, if the run's has moved or is not yours.
        wrapper: The same for the run's wrapper.

    Returns:
        Each episode's `seed`, `episode_return` and `length`.
    """
    import pandas as pd
    from gymnasium.error import DependencyNotInstalled

    from analysis.run import Run
    from analysis.tuning import Tuning
    from shallowplan.viewing import watched
    from study.core.validation import check_count
    from study.deep.config import TrainingConfig
    from study.experiments.catalog import TUNE
    from study.framework.extensions import users_traceback

    check_count(episodes, "episodes")
    run = Run.open(folder)
    if run.manifest.study != TUNE:
        raise InputError(f"{run.store} is not a run of tune, so it has no agent to play.")
    policy = Tuning.of(run).policy
    if policy is None:
        raise InputError(f"{run.store} does not hold its environment's spaces, so it cannot play.")
    given = {"env": env, "wrapper": wrapper}
    code = {key: value or _own_code(run, key) for key, value in given.items()}
    config = TrainingConfig.parse(code | {"seed": seed})

    rows = []
    try:
        with watched(config, render_mode, record) as shown:
            for own_seed in range(seed, seed + episodes):
                steps = policy.play(shown, own_seed, run.config["sigma"])
                rewards = [step.reward for step in steps]
                total = sum(rewards)
                print(f"Seed {own_seed}: return {total:g}, length {len(rewards)}", flush=True)
                rows.append((own_seed, total, len(rewards)))
    except InputError:
        raise
    except DependencyNotInstalled as error:
        raise InputError(f"The environment cannot be shown: {error}") from None
    except Exception as error:
        raise InputError(f"The environment failed:\n{users_traceback(error)}") from error
    return pd.DataFrame(rows, columns=["seed", "episode_return", "length"])


def _own_code(run: Run, key: str) -> Any:
    """The run's `env` or `wrapper`. A stranger's manifest must not choose what code runs here."""
    from study.deep.registry import is_public_id

    name = run.config[key]
    remedy = f"name it with --{key}, or with {key}= in Python."
    if name and run.manifest.was_object(key):
        raise InputError(f"The run's {key}, {name}, was made in Python. To play, {remedy}")
    if not name or (key == "env" and is_public_id(name)):
        return name
    file = str(name).rpartition(":")[0]
    if file.endswith(".py") and not Path(file).expanduser().is_file():
        raise InputError(
            f"The run's {key} is {name}, and there is no file {file}. To play, {remedy}"
        )
    is_signed = _SIGNATURES in run.store.entries()
    if not is_signed or _signature(str(name)) not in run.store.read(_SIGNATURES).split():
        raise InputError(
            f"Playing would run the code {name}, and nothing shows that you made this run with it. "
            f"If you trust that code, {remedy}"
        )
    return name


def sign(run: Run, code: Iterable[Any]) -> None:
    """Record that this user chose to run this code, so that `play` need not ask."""
    from study.runs.store import writing_to

    with writing_to(run.store):
        names = (name for name in code if isinstance(name, str))
        run.store.write(_SIGNATURES, b"\n".join(map(_signature, names)))


def _signature(name: str) -> bytes:
    """In another working directory a relative name is other code, so its full path is signed."""
    from cluster.checkpoints import users_key

    subject = os.fsencode(f"play\0{name}\0{os.path.realpath(name)}")
    return hmac.digest(users_key(), subject, "sha256").hex().encode()
