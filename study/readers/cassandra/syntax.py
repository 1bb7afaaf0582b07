"""The statements of a Cassandra file, before they are given meaning."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput

from study.core.arrays import Floats, Ints
from study.core.errors import InputError
from study.core.limits import require_count
from study.core.wording import counted

WILDCARD = "*"
_NUMBER = re.compile(r"([+-][ \t]*)?([0-9]++\.?+[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]++)?")
_LOOSE_SIGN = re.compile(r"([+-])[ \t]+")
_MAX_WILDCARD_WORK = 2_000_000_000
"""Elements of array operations. At a few nanoseconds each, this is several seconds."""


@dataclass(frozen=True)
class Statement:
    """`keyword: selector : selector ... values`.

    Attributes:
        line: The line on which it starts.
        values: A WORD token for each word, and a NUMBERS token for each line's run of numbers.
    """

    keyword: str
    line: int
    selectors: list[str]
    values: list[Token]

    def fault(self, text: str) -> InputError:
        return InputError(f"On line {self.line}, {text}.")

    def selector(self, position: int) -> str:
        """A selector that is left out covers everything."""
        return self.selectors[position] if position < len(self.selectors) else WILDCARD

    @property
    def words(self) -> list[str]:
        return [word for token in self.values for word in token.split()]

    @property
    def is_numeric(self) -> bool:
        return all(token.type == "NUMBERS" for token in self.values)

    @property
    def shorthand(self) -> str | None:
        """The word, such as `uniform`, if one word is all that follows."""
        is_one_word = len(self.values) == 1 and not self.is_numeric
        return self.values[0].lower() if is_one_word else None

    def numbers(self, count: int) -> Floats:
        """The values, which must be `count` finite numbers."""
        for token in self.values:
            if token.type == "WORD":
                raise InputError(
                    f"On line {token.line}, '{token:.40}' stands in place of a number."
                )
        numbers = np.array(self.words, float)
        if len(numbers) != count:
            raise self.fault(
                f"{self.keyword}: needs {counted(count, 'number')} here, but has {len(numbers):,}"
            )
        if not np.isfinite(numbers).all():
            raise self.fault("a number is too large")
        return numbers

    def row_lines(self, width: int) -> Ints:
        """The line on which each row of `width` numbers starts."""
        lines = [token.line or 0 for token in self.values]
        numbers_per_line = [len(token.split()) for token in self.values]
        return np.repeat(lines, numbers_per_line)[::width]


@dataclass
class WildcardWork:
    """A short file can ask for hours of work, by covering a large model again and again."""

    done: int = 0

    def add(self, n_elements: int) -> None:
        self.done += n_elements
        require_count(self.done, _MAX_WILDCARD_WORK, "entries under wildcards")


class _Builder(Transformer[Token, Any]):
    """lark calls the method that has the name of each rule or token in `grammar.lark`."""

    def start(self, statements: list[Statement]) -> list[Statement]:
        return statements

    def statement(self, tokens: list[Token]) -> Statement:
        head, *rest = tokens
        keyword = " ".join(head.removesuffix(":").split())
        keyword = keyword.upper() if head.type == "TABLE" else keyword.lower()
        selectors = [token for token in rest if token.type == "SELECTOR"]
        values = rest[len(selectors) :]
        # POMDPFiles.jl writes `T: a : s : s' : 0.5`, so its value looks like a selector.
        if len(selectors) > 3 and not values and _NUMBER.fullmatch(selectors[-1]):
            number = selectors.pop().update(type="NUMBERS")
            values = [self.NUMBERS(number)]
        return Statement(keyword, head.line or 0, [str(each) for each in selectors], values)

    def NUMBERS(self, token: Token) -> Token:
        """Joins a sign to its number, because pomdp-solve reads `- 1` as -1."""
        if not _LOOSE_SIGN.search(token):
            return token
        return token.update(value=_LOOSE_SIGN.sub(r"\1", token))


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", transformer=_Builder())


def parse(text: str) -> list[Statement]:
    try:
        return cast(list[Statement], _parser().parse(text))
    except UnexpectedInput as error:
        lines = text.split("\n")
        number = error.line if error.line > 0 else len(lines)  # The end of the text is line -1.
        line = lines[number - 1].strip()
        raise InputError(
            f"On line {number}, {line!r:.80} is not in the Cassandra format."
        ) from None
