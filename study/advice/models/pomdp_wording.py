"""The POMDP part of a diagnosis in plain words."""

from collections.abc import Iterator

from study.advice.models.answer import Basics
from study.advice.models.pomdp_answer import HistoryRow, Optimum, PartialView, SkippedHistory
from study.core.wording import amount, as_clause, listed
from study.discounts.results import show_discount


def describe_pomdp_decision(basics: Basics, view: PartialView) -> Iterator[str]:
    """What not seeing the state loses, what memory wins back, and what a shorter horizon does."""
    yield _optimum(basics, view.belief_bounds)
    if view.memory:
        yield _memory(basics, view, view.rows[view.memory - 1])
        yield _shorter_horizon(view)


def describe_memories(basics: Basics, view: PartialView) -> Iterator[str]:
    yield f"Planning is in the model of histories, with beliefs from {view.behaviour}."
    for row in view.histories:
        yield _skipped(row) if isinstance(row, SkippedHistory) else _history(basics, row)


def _optimum(basics: Basics, optimum: Optimum) -> str:
    best = "least possible cost" if basics.is_cost else "best possible return"
    sign = -1 if basics.is_cost else 1
    losses = [max(sign * (basics.start_value - end), 0) for end in (optimum.lower, optimum.upper)]
    lost = _between(min(losses), max(losses), 3)
    return (
        f"The state is hidden. At a discount of {show_discount(basics.discount)}, the {best} is"
        f" {_between(optimum.lower, optimum.upper, 5)}. With the state in view it would be"
        f" {amount(basics.start_value, 5)}, so not seeing it loses {lost}."
    )


def _memory(basics: Basics, view: PartialView, row: HistoryRow) -> str:
    sign = -1 if basics.is_cost else 1
    constant = f"always taking action {listed([view.constant_action])}"
    won = sign * (row.reachable_return - view.constant_return)
    constant_return = amount(view.constant_return, 5)
    if won <= view.memory_tolerance:
        text = f"No memory that was tried beats {constant}, which gives {constant_return}."
    else:
        text = (
            f"Remember {_last(row.k)}: that reaches {amount(row.reachable_return, 5)}, against"
            f" {constant_return} for {constant}."
        )
    known_best = view.belief_bounds.upper if basics.is_cost else view.belief_bounds.lower
    left = sign * (known_best - row.reachable_return)
    if left <= view.memory_tolerance:
        tolerance = amount(view.memory_tolerance, 2)
        return f"{text} It is within {tolerance} of the best policy that is known."
    return (
        f"{text} That is {won / (won + left):.0%} of the way to the best known policy, which"
        f" remembers everything and gains {amount(left)} more."
    )


def _shorter_horizon(view: PartialView) -> str:
    gains = {row.k: abs(row.best_return - row.returns[-1]) for row in view.rows}
    helped = [k for k, gain in gains.items() if gain > view.memory_tolerance]
    if not helped:
        return "A shorter horizon does not help at any memory that was tried."
    return (
        f"A shorter horizon gains up to {amount(max(gains.values()))} if you plan in the model of"
        f" histories, at a memory of {listed(helped, len(helped))}. Improving the policy in the"
        " POMDP itself does at least as well."
    )


def _history(basics: Basics, row: HistoryRow) -> str:
    planned = f"Planning at {show_discount(basics.discount)} gives {amount(row.returns[-1], 5)}"
    if row.best_discount != basics.discount:
        planned += (
            f", and at {show_discount(row.best_discount)} it gives {amount(row.best_return, 5)}"
        )
    text = f"On {_last(row.k)}, {amount(row.reachable_return, 5)} can be reached. {planned}."
    if row.blackwell_discount is not None:
        return f"{text} The Blackwell discount is {show_discount(row.blackwell_discount, 6)}."
    lowest = row.blackwell_interval[0]
    return (
        f"{text} The Blackwell discount is at least {show_discount(lowest, 4)}." if lowest else text
    )


def _skipped(row: SkippedHistory) -> str:
    reason = row.skipped.rstrip(".")
    return f"Planning on {_last(row.k)} is skipped: {as_clause(reason)}."


def _last(k: int) -> str:
    return "the last observation" if k == 1 else f"the last {k} observations"


def _between(low: float, high: float, digits: int) -> str:
    low_text = f"{low:.{digits}g}"
    high_text = f"{high:.{digits}g}"
    return low_text if low_text == high_text else f"between {low_text} and {high_text}"
