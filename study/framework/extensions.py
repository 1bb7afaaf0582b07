"""Finds what a config names: a built-in short name, `module:attribute` or `file.py:attribute`."""

import copyreg
import sys
import traceback
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import partial, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from study.core.errors import InputError, unknown
from study.framework.data_files import WRITTEN, named_files, watching_files
from study.framework.fingerprint import Fingerprint, digest, is_users, local_sources

_LONGEST_LABEL = 24
"""What fits in the title of a figure's panel."""


@dataclass(frozen=True)
class Extension:
    """A resolved name or object.

    Attributes:
        label: What tables and the manifest call it. No behaviour depends on it.
        target: The object itself.
        digest: A hash of the user's code, or None for a built-in.
        modules: The user's modules that must travel to workers with it.
        files: The hashes of the data files that it names, or opened on import, by path.
        built_in: Its short name, if it is ours.
    """

    label: str
    target: Any
    digest: str | None = None
    modules: frozenset[str] = frozenset()
    files: Mapping[str, str] = field(default_factory=dict, compare=False)
    built_in: str | None = None

    def __post_init__(self) -> None:
        if self.digest:
            _pickle_modules_by_name()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.target(*args, **kwargs)


def _pickle_modules_by_name() -> None:
    """cloudpickle refuses a module of a class of its own, such as pygame's lazy `surfarray`."""
    for kind in set(map(type, list(sys.modules.values()))) - {ModuleType}:
        if issubclass(kind, ModuleType):
            copyreg.pickle(kind, lambda module: (import_module, (module.__name__,)))


def resolve(value: Any, kind: str, builtins: Mapping[str, str], base: Path = Path()) -> Extension:
    """Resolve `value`; a relative file is looked for in `base`."""
    if isinstance(value, Extension):
        return value
    if not isinstance(value, str):
        return _as_built_in(value, builtins) or _of_object(value)
    place, colon, attribute = builtins.get(value, value).rpartition(":")
    if value in builtins:
        return Extension(value, getattr(import_module(place), attribute), built_in=value)
    if value.endswith(".py"):
        raise InputError(f"Name the {kind} inside the file, as in {value}:NAME.")
    if not colon or not place:
        raise unknown(kind, value, builtins)
    with watching_files() as opened, _importing(place, base) as module:
        sources = local_sources(module)
    try:
        target = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = (name for name in vars(module) if not name.startswith("_"))
        raise unknown(f"name in {place}:", attribute, public) from None
    if ours := _as_built_in(target, builtins):
        return ours
    # The source covers all that the import did. The object adds what it loaded, by whatever means.
    home = Path(getattr(module, "__file__", None) or "").parent
    loaded = Fingerprint(target, home)
    code = digest(attribute.encode(), loaded.digest.encode(), *sorted(sources.values()))
    files = named_files(loaded.texts, {home, *loaded.folders}) | opened
    data = {
        path: found
        for path, found in files.items()
        if found != WRITTEN and not path.endswith(".py")
    }
    return Extension(value, target, code, frozenset(sources if is_users(module) else ()), data)


def _as_built_in(target: Any, builtins: Mapping[str, str]) -> Extension | None:
    for name, reference in builtins.items():
        place, _, attribute = reference.partition(":")
        if place in sys.modules and target is getattr(sys.modules[place], attribute):
            return Extension(name, target, built_in=name)
    return None


def _of_object(target: Any) -> Extension:
    fingerprint = Fingerprint(target)
    named = target.func if isinstance(target, partial) else target
    label = getattr(named, "__name__", None) or getattr(named, "name", type(named).__name__)
    files = named_files(fingerprint.texts, fingerprint.folders)
    return Extension(str(label), target, fingerprint.digest, frozenset(fingerprint.modules), files)


def labelled_apart(items: Sequence[Extension], reserved: Collection[str]) -> tuple[Extension, ...]:
    """The items, with the user's own relabelled where a label is shared or reserved.

    A dataclass such as `Fixed(20, 3)` shows its fields. Anything else gets its place in the list.
    """
    uses = Counter([*reserved, *(item.label for item in items)])
    taken = set(uses)
    apart = []
    for place, item in enumerate(items, 1):
        if not item.built_in and uses[item.label] > 1:
            label = _fields_shown(item.target) or item.label
            while label in taken:
                label += f" #{place}"
            taken.add(label)
            item = replace(item, label=label)
        apart.append(item)
    return tuple(apart)


def _fields_shown(target: Any) -> str | None:
    """A dataclass with its values, if that is short and the same in every process."""
    if not is_dataclass(target) or isinstance(target, type):
        return None
    values = [getattr(target, each.name, None) for each in fields(target)]
    if not all(isinstance(value, (int, float, str)) for value in values):
        return None
    label = f"{type(target).__name__}({', '.join(map(str, values))})"
    return label if len(label) <= _LONGEST_LABEL else None


@contextmanager
def _importing(place: str, base: Path) -> Iterator[ModuleType]:
    """Import as Python would for a script in that folder, then forget the user's modules.

    Forgotten modules are read afresh next time, and are pickled whole instead of by name.
    """
    path = (base / Path(place).expanduser()).resolve() if place.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"There is no file {base / place}.")
    folder = str(path.parent if path else base.resolve())
    loaded = set(sys.modules)
    skipped_bytecode = sys.dont_write_bytecode
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True  # Bytecode misses an edit made within the same second.
    try:
        yield _execute(path) if path else import_module(place)
    except Exception as error:
        if not path and _lacks_module(error, place):
            raise InputError(f"There is no module {place!r}.") from None
        raise InputError(f"Loading {place} failed:\n{users_traceback(error)}") from error
    finally:
        sys.path.remove(folder)
        sys.dont_write_bytecode = skipped_bytecode
        for name in set(sys.modules) - loaded:
            module = sys.modules[name]
            if is_users(module) and str(getattr(module, "__file__", "")).startswith(folder):
                del sys.modules[name]


def _lacks_module(error: Exception, name: str) -> bool:
    """Whether this module or a package above it is missing, and not something that it imports."""
    return isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")


def _execute(path: Path) -> ModuleType:
    module = ModuleType(f"shallowplan_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def users_traceback(error: BaseException) -> str:
    """The traceback from the first frame of the user's code, or all of it if there is none."""
    frame = error.__traceback__
    while frame and not is_users(sys.modules.get(frame.tb_frame.f_globals.get("__name__", ""))):
        frame = frame.tb_next
    lines = traceback.format_exception(type(error), error, frame or error.__traceback__)
    return "".join(lines).rstrip()
