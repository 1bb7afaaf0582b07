"""Models and logs hold rewards, so every reader negates costs."""

from study.core.arrays import Matrix


def negated(costs: Matrix) -> Matrix:
    """Unlike `-costs`, this makes no -0.0, which would be shown with its sign."""
    return 0 - costs
