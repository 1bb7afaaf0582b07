"""Simulates the sensor log that `log_to_decision.ipynb` reads: `pump_sensors.csv`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

ORDERS = pd.Index(["none", "service", "overhaul"])
PRICE = np.array([0, 300, 900])
WEAR_LEFT = np.array([1, 0.6, 0])


def simulate(
    n_pumps: int, n_weeks: int, policy: Callable | None = None, seed: int = 0
) -> pd.DataFrame:
    """Wear is hidden, and shows in the sensors. The crew decides where `policy` has no advice."""
    rng = np.random.default_rng(seed)
    wear, model = rng.uniform(0, 0.5, n_pumps), rng.choice(["K2", "K5", "M1"], n_pumps)
    weeks = []
    for week in range(n_weeks):
        noise = rng.normal(size=(5, n_pumps))
        vibration = 1.5 + 4 * wear + 0.3 * noise[0]
        sensors = {
            "model": model,
            "vibration": vibration.round(2),
            "bearing_temp": (55 + 25 * wear + 3 * noise[1]).round(1),
            "oil_iron": np.where(rng.random(n_pumps) < 0.15, np.nan, np.exp(2 + 2 * wear).round()),
            "humidity": (60 + 12 * noise[2]).round(),
            "crew": rng.choice(["red", "blue", "green"], n_pumps),
        }
        rows = pd.DataFrame({"pump": np.arange(n_pumps), "week": week, **sensors})
        # The crew mostly waits until a pump shakes badly.
        order = np.digitize(vibration + 0.5 * noise[3], [4.6, 5.4])
        order = np.where(rng.random(n_pumps) < 0.15, rng.integers(3, size=n_pumps), order)
        if policy is not None:
            advice = ORDERS.get_indexer(policy(rows))
            order = np.where(advice < 0, order, advice)
        wear = wear * WEAR_LEFT[order]
        margin = 1000 * (1 - 1.2 * wear**2) - PRICE[order] + 120 * noise[4]
        weeks.append(rows.assign(action=ORDERS[order], reward=margin.round().astype(int)))
        wear = wear + rng.gamma(2, 0.04, n_pumps) * np.where(model == "M1", 1.6, 1)
    return pd.concat(weeks, ignore_index=True)


if __name__ == "__main__":
    simulate(n_pumps=100, n_weeks=40).to_csv(Path(__file__).with_suffix(".csv"), index=False)
