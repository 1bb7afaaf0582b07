"""Counts, amounts and lists in messages."""

from collections.abc import Callable, Iterable
from typing import Any


def plural(noun: str, count: float) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """The count with its noun.

    >>> counted(1, "step"), counted(1200, "step")
    ('1 step', '1,200 steps')
    """
    return f"{count:,} {plural(noun, count)}"


def amount(value: float, digits: int = 3) -> str:
    """To so many significant digits, and with an exponent only if it is tiny or vast.

    >>> amount(41849.2, 4), amount(0.06731), amount(-5716), amount(4.5e20)
    ('41,850', '0.0673', '-5,720', '4.5e+20')
    """
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.12g}"


def as_clause(sentence: str) -> str:
    """With a small first letter, to stand within another sentence."""
    return sentence[:1].lower() + sentence[1:]


def printable(text: str) -> str:
    """Names come from users' files, and a control character must not reach the terminal."""
    return text if text.isprintable() else repr(text)


def listed(items: Iterable[Any], most: int = 5, describe: Callable[[Any], str] = str) -> str:
    """The first `most` items, and how many more there are.

    >>> listed("abcd", most=2)
    'a, b and 2 more'
    """
    items = list(items)
    shown = ", ".join(printable(describe(item)) for item in items[:most])
    n_left_out = len(items) - most
    return f"{shown} and {n_left_out:,} more" if n_left_out > 0 else shown
