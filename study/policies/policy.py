"""What every policy can do, and the file that it is saved in."""

import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from study.core.errors import InputError
from study.readers.files import naming
from study.readers.npz import load_npz
from study.runs.store import Store, writing_to

FORMAT = 1
"""Raise it when the meaning of a saved policy changes, and go on reading the earlier ones."""
_HEADER = "shallowplan_policy"
_FOREIGN = "not a policy that shallowplan saved."
_KINDS = {
    "table": "study.policies.table:TablePolicy",
    "fitted": "study.policies.fitted:FittedPolicy",
    "rules": "study.policies.rules:RulePolicy",
    "agent": "study.deep.policy:AgentPolicy",
}
"""A file names only its kind, so loading it never runs code that the file chooses."""
Arrays = Mapping[str, np.ndarray]


class Policy(ABC):
    """A rule for choosing actions. Call it on a table to get an action for each row."""

    kind: ClassVar[str]
    is_unproven = False
    learnt_from = ""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it finds by name in every row. An agent's may have any names."""
        return ()

    @abstractmethod
    def __call__(self, rows: Any, rng: Any = None) -> pd.Series:
        """The action for each row, or a missing value where the policy has no advice.

        Args:
            rows: A DataFrame, or anything that makes one, under your own column names.
            rng: A NumPy generator or a seed, for a policy that chooses at random.
        """

    @abstractmethod
    def contents(self) -> tuple[dict[str, Any], Arrays]:
        """All that defines the policy: plain values that JSON can hold, and numeric arrays."""

    @classmethod
    @abstractmethod
    def from_contents(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        """The inverse of `contents`. It raises ValueError or LookupError if they do not fit."""

    @abstractmethod
    def to_json(self) -> Any:
        """What stands for the policy in an answer's JSON."""

    def to_bytes(self) -> bytes:
        """The content of the saved file: an `.npz` archive whose first array is a JSON header."""
        settings, arrays = self.contents()
        header = json.dumps({"format": FORMAT, "kind": self.kind, "settings": settings})
        members: dict[str, Any] = {_HEADER: np.frombuffer(header.encode(), np.uint8), **arrays}
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **members)
        return file.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy to one file, which `load_policy` reads. It holds no pickle."""
        file = Path(path).expanduser()
        folder = Store.at(file.parent)
        with writing_to(folder):
            folder.write(file.name, self.to_bytes())

    def _repr_html_(self) -> str:
        return f"<p>{escape(repr(self))}</p>"


def _all_if_ours(names: list[str]) -> list[str]:
    return names if _HEADER in names else []


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Read a policy that `Policy.save` or an answer's `write` has saved."""
    with naming(path):
        try:
            arrays = load_npz(Path(path).expanduser(), _all_if_ours)
        except InputError as reason:
            raise InputError(f"It is damaged, or {_FOREIGN} {reason}") from None
        if _HEADER not in arrays:
            raise InputError(f"It is {_FOREIGN}")
        try:
            header = json.loads(arrays.pop(_HEADER).tobytes())
            if header["format"] > FORMAT or header["kind"] not in _KINDS:
                raise InputError("A later version of shallowplan saved it. Upgrade to read it.")
            return resolve_name(_KINDS[header["kind"]]).from_contents(header["settings"], arrays)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"The saved policy is damaged ({error!r:.200}).") from None
