"""Simulates `pumps.csv`, a maintenance export whose states repeat."""

from pathlib import Path

import numpy as np
import pandas as pd

GRADES = np.array(["A", "B", "C", "D", "failed"])
ORDERS = np.array(["none", "service", "overhaul"])
INCOME = np.array([1000, 950, 800, 550, -1500])
PRICE = np.array([0, 250, 1400])
WEARS = np.array([0.15, 0.25, 0.3, 0.4, 0])
"""The chance to fall by a grade in a week."""
HABIT = np.array([[0.9, 0.1, 0], [0.85, 0.15, 0], [0.8, 0.15, 0.05], [0.4, 0.4, 0.2], [0, 0, 1]])
"""The crew's chance of each order in each grade. They mostly wait for trouble."""


def simulate(policy: np.ndarray, n_pumps: int, n_weeks: int, seed: int = 0) -> pd.DataFrame:
    """`policy[grade, order]` holds chances. A service wins back a grade four times in five."""
    rng = np.random.default_rng(seed)
    grade = np.zeros(n_pumps, int)
    weeks = []
    for monday in pd.date_range("2025-01-06", periods=n_weeks, freq="7D"):
        order = rng.multinomial(1, policy[grade]).argmax(axis=1)
        margin = INCOME[grade] - PRICE[order] + rng.normal(0, 120, n_pumps)
        columns = {
            "Pump": [f"P-{number:03d}" for number in range(n_pumps)],
            "Week of": monday,
            "Inspection": GRADES[grade],
            "Work order": ORDERS[order],
            "Margin EUR": margin.round(),
        }
        weeks.append(pd.DataFrame(columns))
        luck = rng.random(n_pumps)
        worn = grade + (luck < WEARS[grade])
        serviced = np.maximum(grade - (luck < 0.8), 0)
        grade = np.choose(order, [worn, serviced, 0])
    return pd.concat(weeks)


if __name__ == "__main__":
    export = simulate(HABIT, n_pumps=60, n_weeks=52)
    export.to_csv(Path(__file__).with_suffix(".csv"), sep=";", index=False, float_format="%.0f")
