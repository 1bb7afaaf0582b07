"""Gymnasium ids with options, such as `gym:FrozenLake-v1?is_slippery=false`."""

import ast
import json
import re
from contextlib import suppress
from difflib import get_close_matches
from fractions import Fraction
from importlib import import_module
from inspect import Parameter, formatannotation, signature
from typing import Any
from urllib.parse import unquote

from study.core.errors import InputError, unknown

PREFIX = "gym:"
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_YES = ("true", "t", "yes", "y", "on", "1")
_NO = ("false", "f", "no", "n", "off", "0")
_FAILURES = (ImportError, TypeError, LookupError, ValueError, AssertionError, AttributeError)
PACKAGES = {"MiniGrid-": "minigrid", "BabyAI-": "minigrid", "popgym-": "popgym", "ALE/": "ale_py"}
"""The package that registers the ids with each beginning. pip knows it by the same name."""


def make(reference: str) -> Any:
    import gymnasium  # It is slow to import.

    name, _, query = reference.removeprefix(PREFIX).partition("?")
    try:
        return gymnasium.make(_registered(name), **parse_id(reference)[1])
    except InputError:
        raise
    except (gymnasium.error.Error, *_FAILURES) as error:
        asked = f"{name} with {query}" if query else name
        cause = f"it knows no {error}" if isinstance(error, KeyError) else error
        if isinstance(error, gymnasium.error.UnregisteredEnv) and ":" not in name:
            cause = f"{cause} If a package registers it, write PACKAGE:{name}."
        raise InputError(f"Gymnasium cannot make the environment {asked}: {cause}") from None


def _registered(name: str) -> str:
    """The id without its `package:`, after importing the package that registers it."""
    from gymnasium import registry

    package, _, env_id = name.rpartition(":")
    if not package and env_id not in registry:
        package = next((own for start, own in PACKAGES.items() if env_id.startswith(start)), "")
    try:
        if package:
            import_module(package)
    except ModuleNotFoundError as error:
        is_known = error.name in PACKAGES.values()
        remedy = f"Run: pip install {error.name}" if is_known else "Install its package."
        raise InputError(f"{env_id} needs the module {error.name!r}. {remedy}") from None
    return env_id


def parse_id(reference: str) -> tuple[str, dict[str, Any]]:
    """The id and the arguments of `gymnasium.make`, each of the type that the environment takes.

    >>> parse_id("gym:FrozenLake-v1?is_slippery=no&map_name=8x8&reward_schedule=(1,-1,0)")
    ('FrozenLake-v1', {'is_slippery': False, 'map_name': '8x8', 'reward_schedule': (1, -1, 0)})
    """
    name, _, query = reference.removeprefix(PREFIX).partition("?")
    if not query:
        return name, {}
    parameters, takes_others = _parameters(name)
    options = {}
    for option in filter(None, query.split("&")):
        key, _, text = (unquote(part).strip() for part in option.partition("="))
        if key in options:
            raise InputError(f"The option {key} is given twice.")
        if key in parameters:
            options[key] = _typed(text, parameters[key])
        elif takes_others and not get_close_matches(key.lower(), parameters, cutoff=0.9):
            options[key] = _literal(text)
        else:
            raise unknown("option", key, parameters)
    return name, options


def _parameters(name: str) -> tuple[dict[str, Parameter], bool]:
    """The keywords that the environment names, and whether it takes others by `**kwargs`."""
    from gymnasium.envs import registration

    name = _registered(name)
    space, stem, version = registration.parse_env_id(name)
    if version is None:
        name = registration.get_env_id(space, stem, registration.find_highest_version(space, stem))
    creator: Any = registration.spec(name).entry_point
    if not callable(creator):
        creator = registration.load_env_creator(str(creator))

    parameters = dict(signature(registration.make).parameters)
    del parameters["id"], parameters["kwargs"]
    # A subclass usually hands its `**kwargs` to its base.
    classes = getattr(creator, "__mro__", ())[:-1]
    takes_others = False
    for each in [base for base in classes if "__init__" in vars(base)] or [creator]:
        own = signature(each).parameters.values()
        named = {one.name: one for one in own if one.kind != Parameter.VAR_KEYWORD}
        parameters = named | parameters
        if len(named) == len(own):
            break
        takes_others = True
    return parameters, takes_others


def _typed(text: str, parameter: Parameter) -> Any:
    """Python takes any text for true, so a switch or a number must not be left as text."""
    value = _literal(text)
    default = parameter.default
    # An annotation may be a type or its text.
    annotation = formatannotation(parameter.annotation)
    types = {*re.findall(r"\w+", annotation)} - {"None", "Optional", "Union"}
    if value is None and default is None:
        return None
    if "str" in types and isinstance(value, str):
        return value
    if isinstance(default, bool) or types == {"bool"}:
        if text.lower() in (*_YES, *_NO):
            return text.lower() in _YES
        wanted = "true or false"
    elif isinstance(default, (int, float)) or (types and types <= {"int", "float"}):
        if not isinstance(value, (str, bool)):
            return value
        with suppress(ValueError, ZeroDivisionError):
            return float(Fraction(text) if "/" in text else text)
        wanted = "a number"
    elif isinstance(default, tuple) and default:
        is_fixed = "tuple[" in annotation.lower() and "..." not in annotation
        if isinstance(value, (tuple, list)) and (len(value) == len(default) or not is_fixed):
            return value
        wanted = f"like {default}"
    else:
        return value
    raise InputError(f"The option {parameter.name} must be {wanted}, not {text!r}.")


def _literal(text: str) -> Any:
    """A value as JSON or Python writes it, or else the text itself."""
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            return read(text)
    return text
