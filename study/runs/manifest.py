"""`manifest.json`: what a run is, and whether a command may continue it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from study.core.errors import InputError
from study.framework.axes import SEPARATOR, Label, shown
from study.runs.store import Store

FORMAT = 3
NAME = "manifest.json"


@dataclass(frozen=True)
class CellRecord:
    """A cell's label on each axis, and the `config` and `hashes` that not all cells share."""

    labels: dict[str, Label]
    config: dict[str, Any]
    hashes: dict[str, Any]


@dataclass(frozen=True)
class Manifest:
    """What a run is, whichever of its units are finished.

    Attributes:
        study: The experiment's name.
        config: The resolved settings. In a grid, those that all cells share.
        hashes: Of users' code and models, by setting.
        files: Hashes of the files that users' code names or opens, by path. Format 1 has none.
        versions: Of the packages, and of our source, that last gave the run's numbers.
        tables: Each table's column types.
        counts: What the units' ids count, such as "models".
        notes: What a reader of the results should know about the inputs.
        units: The size of each planned unit, by name.
        studies: For a collection such as `paper`, the folders of its runs.
        axes: For a grid, the column of each setting that it varies.
        cells: For a grid, each cell by the name that starts those of its units.
    """

    study: str
    config: dict[str, Any] = field(default_factory=dict)
    hashes: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    tables: dict[str, dict[str, str]] = field(default_factory=dict)
    counts: str = "items"
    notes: list[str] = field(default_factory=list)
    studies: list[str] = field(default_factory=list)
    axes: dict[str, str] = field(default_factory=dict)
    cells: dict[str, CellRecord] = field(default_factory=dict)
    units: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store) -> "Manifest":
        try:
            fields = json.loads(store.read(NAME))
            version = fields.pop("format_version")
            if version > FORMAT:
                raise InputError(f"{store} has format {version}. Upgrade shallowplan to read it.")
            cells = {name: CellRecord(**cell) for name, cell in fields.pop("cells", {}).items()}
            return cls(**fields, cells=cells)
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{store} is not a run: it has no {NAME}.") from None
        except OSError as error:
            raise InputError(f"Cannot read {store}: {error}") from None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(f"{store} is not a run: its {NAME} is foreign or damaged.") from None

    def write(self, store: Store) -> None:
        fields = {"format_version": FORMAT, **asdict(self)}
        store.write(NAME, json.dumps(fields, indent=1).encode())

    def was_object(self, key: str) -> bool:
        """Whether a setting such as `env` was an object in Python, which its label cannot load."""
        return key in self.hashes and not any(mark in self.config[key] for mark in ":-")

    def by_cell(self) -> dict[str, "Manifest"]:
        """Each cell as a plain run, whose units keep their names. A plain run's one cell is ""."""
        if not self.cells:
            return {"": self}
        units: dict[str, dict[str, int]] = {name: {} for name in self.cells}
        for unit, size in self.units.items():
            units[unit.partition(SEPARATOR)[0]][unit] = size
        tables = {
            name: {
                column: kind for column, kind in table.items() if column not in self.axes.values()
            }
            for name, table in self.tables.items()
        }
        plain = replace(self, tables=tables, axes={}, cells={})
        return {
            name: replace(
                plain,
                config=self.config | cell.config,
                hashes=self.hashes | cell.hashes,
                units=units[name],
            )
            for name, cell in self.cells.items()
        }

    def conflicts(
        self, wanted: "Manifest", growable: Collection[str], code: Collection[str] = ()
    ) -> list[str]:
        """Why `wanted` does not ask all that this run asks, or nothing if it does.

        The settings `code` hold the user's code. Only measuring tells whether an edit matters.
        """
        if found := self._axis_conflicts(wanted):
            return found
        wanted_cells = wanted.by_cell()
        for name, cell in self.by_cell().items():
            found += cell._setting_conflicts(wanted_cells[name], growable, code)
        if not found and self.tables != wanted.tables:
            found.append("the columns of its tables have changed")
        return list(dict.fromkeys(found))

    def _axis_conflicts(self, wanted: "Manifest") -> list[str]:
        if self.axes.keys() != wanted.axes.keys():
            old, new = (", ".join(manifest.axes) or "nothing" for manifest in (self, wanted))
            return [f"it varies {old}, and this command varies {new}"]
        found = []
        for key in self.axes:
            if dropped := self._labels(key) - wanted._labels(key):
                values = ", ".join(sorted(map(shown, dropped)))
                found.append(f"it also has {key} = {values}, and an axis can only gain values")
        return found

    def _labels(self, key: str) -> set[Label]:
        return {cell.labels[key] for cell in self.cells.values()}

    def _setting_conflicts(
        self, wanted: "Manifest", growable: Collection[str], code: Collection[str]
    ) -> list[str]:
        found = []
        for key in {**self.config, **wanted.config, **self.hashes, **wanted.hashes}:
            old = self.config.get(key)
            new = wanted.config.get(key)
            if key in self.hashes or key in wanted.hashes:
                # Contents count and paths do not, so files may move.
                if self.hashes.get(key) == wanted.hashes.get(key):
                    continue
                if old == new and not (key in code and key in self.hashes):
                    found.append(wanted._changed_contents(key))
            if old != new and not (key in growable and _has_grown(old, new)):
                found.append(f"{key} was {_brief(old)} and is now {_brief(new)}")
        return found

    def edits(self, wanted: "Manifest") -> list[str]:
        """In words, the code of this run's cells that has another hash in `wanted`."""
        wanted_cells = wanted.by_cell()
        found = (
            wanted_cells[name]._changed_contents(key)
            for name, cell in self.by_cell().items()
            for key, value in wanted_cells[name].hashes.items()
            if cell.hashes.get(key) != value
        )
        return list(dict.fromkeys(found))

    def _changed_contents(self, key: str) -> str:
        return f"the contents of {key} ({self.config.get(key) or self.study}) have changed"

    def release_conflicts(self, wanted: "Manifest") -> list[str]:
        """What a seed gives may change only with the first two numbers of our version."""
        old, new = (manifest.versions.get("shallowplan", "") for manifest in (self, wanted))
        if old.split(".")[:2] == new.split(".")[:2]:
            return []
        return [f"it was started with shallowplan {old}, and this is {new}"]


def common_items(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The items that all of them have."""
    return {
        key: value
        for key, value in mappings[0].items()
        if all(key in other and other[key] == value for other in mappings[1:])
    }


def _has_grown(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return all(item in new for item in old)
    return None not in (old, new) and new > old


def _brief(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 80 else f"{text[:50]} … {text[-25:]}"
