"""What a policy is judged by."""

from dataclasses import dataclass
from typing import Literal

from study.core.errors import InputError
from study.core.validation import check_count, check_discount
from study.core.wording import counted

DEFAULT_DISCOUNT = 0.99
Kind = Literal["discounted", "total", "average", "steps"]


@dataclass(frozen=True)
class Objective:
    """A discounted sum of rewards, their total until the end, their average, or a total of `steps`.

    `discount` is 1 for all but the first. Make one with `Objective.of`.

    >>> Objective.of(steps=100).phrase
    'the total reward in 100 steps'
    >>> Objective.of(0.9).kind, Objective.of(1).kind
    ('discounted', 'total')
    """

    discount: float
    average: bool = False
    steps: int | None = None

    @classmethod
    def of(
        cls, discount: float | None = None, average: bool = False, steps: int | None = None
    ) -> "Objective":
        """The objective that a user's three options name. With none, it is a discount of 0.99."""
        if average not in (True, False):
            raise InputError(f"average must be true or false, not {average!r}.")
        if discount is not None:
            discount = check_discount(discount, "of the objective", up_to_1=True)
        if not average and steps is None:
            return cls(DEFAULT_DISCOUNT if discount is None else discount)
        if average and steps is not None:
            raise InputError("average and steps are two objectives. Give one of them.")
        if discount is not None and discount < 1:
            other = "average" if average else "steps"
            raise InputError(f"discount and {other} are two objectives. Give one of them.")
        return cls(1.0, bool(average), None if steps is None else check_count(steps, "steps"))

    @property
    def kind(self) -> Kind:
        if self.average:
            return "average"
        if self.steps is not None:
            return "steps"
        return "total" if self.discount == 1 else "discounted"

    @property
    def phrase(self) -> str:
        """The objective in a user's words."""
        return self.describe("reward")

    def describe(self, noun: str) -> str:
        """`phrase`, for a user who calls rewards by another `noun`, such as "cost"."""
        if self.average:
            return f"the average {noun} per step"
        if self.steps is not None:
            return f"the total {noun} in {counted(self.steps, 'step')}"
        if self.discount == 1:
            return f"the total {noun} until the end"
        return f"the {noun} discounted at {self.discount:.15g}"
