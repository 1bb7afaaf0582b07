"""whynot's HIV and simglucose's diabetes patients, as feature worlds.

The equations and parameters are read from the packages' own files. Neither package imports beside
today's Gymnasium, and their solvers take one patient at a time, so numba compiles the equations
and they are integrated here. The sensors, meals, loggers and experts are ours.
"""

import ast
import dataclasses
from collections import namedtuple
from functools import cached_property

import numba
import numpy as np
import pandas as pd

from study.experiments.offline.feature_world import FeatureWorld, blurred, with_gaps

Intake = namedtuple("Intake", ["CHO", "insulin"])


def definition(path, name, without=None):
    """One function or class of a file, less any `if` whose test mentions `without`."""
    node = next(n for n in ast.walk(ast.parse(path.read_text())) if getattr(n, "name", "") == name)
    if without:
        node.decorator_list = []
        node.body = [
            line
            for line in node.body
            if not (isinstance(line, ast.If) and without in ast.unparse(line.test))
        ]
    names = {"__name__": __name__, "np": np, "dataclasses": dataclasses, "BaseConfig": object}
    exec(compile(ast.Module([node], []), path, "exec"), names)
    return names[name]


@numba.njit
def integrate(slope, states, parameters, duration):
    """Each row of `states` after `duration`, by Bogacki and Shampine's adaptive method."""
    reached = np.empty_like(states)
    for i in range(len(states)):
        x, left, h = states[i].copy(), duration, duration / 100
        k1 = slope(x, parameters[i])
        while left > 0:
            h = min(h, left)
            k2 = slope(x + h / 2 * k1, parameters[i])
            k3 = slope(x + 3 * h / 4 * k2, parameters[i])
            y = x + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
            k4 = slope(y, parameters[i])
            error = np.abs(h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4) / (np.abs(x) + 1e-2)).max()
            if error < 1e-3:
                x, k1, left = y, k4, left - h
            h *= min(3, max(0.2, 0.08 / (error + 1e-12) ** (1 / 3)))
        reached[i] = x
    return reached


class HIV(FeatureWorld):
    """Two drugs, each on or off for five days, with whynot's reward in units of 10,000."""

    actions = ("none", "pi", "rti", "both")
    discount = 0.95
    max_steps = 40
    n_scored = 400
    tuned = (0.67, 0.26, 0.11, 1.24, -0.44, 0.22, 0.86, 1.67, 0.51, 0.8)
    COUNTS = ("t_cells", "infected_t", "macrophages", "infected_macrophages", "virus", "effectors")
    UNHEALTHY = np.array([163573, 11945, 5, 46, 63919, 24.0])
    """The steady state without treatment."""

    def __init__(self, peers):
        self.file = peers / "whynot/simulators/hiv/simulator.py"

    @cached_property
    def parameters(self):
        return pd.DataFrame([definition(self.file, "Config")()]).astype(float).to_records(False)

    @cached_property
    def slope(self):
        dynamics = numba.njit(definition(self.file, "dynamics", without="intervention"))
        return numba.njit(lambda x, config: np.array(dynamics(x, 0.0, config, None)))

    def start(self, n, rng):
        return {"counts": self.UNHEALTHY * rng.lognormal(0, 0.3, (n, 6))}

    def observe(self, state, rng):
        counts = zip(self.COUNTS, state["counts"].T, strict=True)
        return {name: blurred(count, 0.05, rng) for name, count in counts}

    def step(self, state, action, rng):
        config = self.parameters.repeat(len(action))
        config["epsilon_1"], config["epsilon_2"] = 0.7 * (action // 2), 0.3 * (action % 2)
        counts = integrate(self.slope, state["counts"], config, 5.0).clip(1e-9)
        toxicity = 2e4 * (config["epsilon_1"] ** 2 + config["epsilon_2"] ** 2)
        return {"counts": counts}, (1000 * counts[:, 5] - counts[:, 4] / 10 - toxicity) / 1e4, False

    def logger(self, rows, rng):
        """Gives both drugs while the viral load is high."""
        return self.slipping(3 * (blurred(rows["virus"], 1, rng) > 1e4), 0.4, rng)

    def expert(self, rows):
        """A linear rule for each drug, in the logarithms of four counts."""
        typical = {"t_cells": 4e5, "macrophages": 100, "virus": 5e3, "effectors": 50}
        logs = np.column_stack([np.log10(rows[name] / level) for name, level in typical.items()])
        weights = np.reshape(self.tuned, (5, 2))
        return (logs @ weights[1:] + weights[0] > 0) @ [2, 1]


class Glucose(FeatureWorld):
    """Insulin for each half hour, in 30 patients. The reward is minus Kovatchev's risk index."""

    actions = ("suspend", "basal", "small", "large")
    discount = 0.95
    max_steps = 48
    n_scored = 400
    tuned = (48.87, 112.28, 186.76, 3.14, 13.33, 0.89)
    BASALS = np.array([0, 1, 4, 10])

    def __init__(self, peers):
        self.folder = peers / "simglucose"

    @cached_property
    def patients(self):
        files = (self.folder / "params" / name for name in ("vpatient_params.csv", "Quest.csv"))
        table = pd.merge(*map(pd.read_csv, files), on="Name")
        return table.assign(basal=table.u2ss * table.BW / 6000)

    @cached_property
    def parameters(self):
        numbers = self.patients.iloc[:, 15:].select_dtypes("number").astype(float)
        return numbers.assign(eating=0.0, pumping=0.0, stomach=0.0, meal=0.0).to_records(False)

    @cached_property
    def slope(self):
        model = numba.njit(definition(self.folder / "patient/t1dpatient.py", "model", "basal"))
        return numba.njit(
            lambda x, p: model(0.0, x, Intake(p.eating, p.pumping), p, p.stomach, p.meal)
        )

    def start(self, n, rng):
        who = rng.integers(len(self.patients), size=n)
        body = np.ascontiguousarray(self.patients.iloc[:, 2:15].to_numpy(float)[who])
        glucose = body[:, 12] / self.parameters["Vg"][who]
        zeros = dict.fromkeys(("carbs", "stomach", "meal", "eaten", "on_board"), np.zeros(n))
        hour = rng.integers(48, size=n) / 2
        return zeros | {"who": who, "body": body, "hour": hour, "now": glucose, "before": glucose}

    def observe(self, state, rng):
        patient = self.patients.iloc[state["who"]]
        return {
            "cgm": blurred(state["now"], 0.04, rng).round(),
            "earlier_cgm": with_gaps(blurred(state["before"], 0.04, rng).round(), 0.05, rng),
            "carbs": blurred(state["carbs"], 0.2, rng).round(),
            "recent_carbs": state["eaten"].round(),
            "on_board": state["on_board"].round(1),
            "hour": state["hour"],
            "age_group": self.patients.Name.str[:-4].to_numpy()[state["who"]],
            **{
                name: patient[name].to_numpy() for name in ("BW", "Age", "CR", "CF", "TDI", "basal")
            },
        }

    def step(self, state, action, rng):
        n, carbs, body = len(action), state["carbs"], state["body"]
        p = self.parameters[state["who"]]
        p["eating"], p["pumping"] = carbs / 30, self.BASALS[action] * p["basal"]
        p["stomach"] = np.where(carbs > 0, body[:, 0] + body[:, 1], state["stomach"])
        p["meal"] = np.where(carbs > 0, carbs, state["meal"])
        body = integrate(self.slope, body, p, 30.0)
        hour = (state["hour"] + 0.5) % 24
        eats = rng.random(n) < np.where(np.isin(hour, (7, 12.5, 19)), 0.9, 0.03 * (hour > 7))
        following = state | {
            "body": body,
            "hour": hour,
            "now": body[:, 12] / p["Vg"],
            "before": state["now"],
            "carbs": eats * blurred(0.7 * p["BW"], 0.3, rng),
            "stomach": p["stomach"],
            "meal": p["meal"],
            "eaten": 0.75 * state["eaten"] + carbs,
            "on_board": 0.85 * state["on_board"] + self.BASALS[action] - 1,
        }
        blood = (body[:, 3] / p["Vg"]).clip(20, 600)
        return following, -10 * (1.509 * (np.log(blood) ** 1.084 - 5.381)) ** 2, False

    def logger(self, rows, rng):
        """Reacts to the sensor, and to neither meals nor the insulin on board."""
        action = np.digitize(blurred(rows["cgm"], 0.2, rng), [100, 220, 340])
        return self.slipping(action, 0.1, rng)

    def expert(self, rows):
        *limits, per_gram, per_dose, momentum = self.tuned
        rise = np.nan_to_num(rows["cgm"] - rows["earlier_cgm"])
        meal = 70 * per_gram * rows["carbs"] / rows["BW"]
        forecast = rows["cgm"] + momentum * rise + meal - per_dose * rows["on_board"]
        return np.digitize(forecast, sorted(limits))
