"""Invented worlds whose logs have raw columns. `recommend` was not designed on them."""

from typing import Any

import numpy as np

from study.core.arrays import Floats, Ints, Rng
from study.experiments.offline.feature_world import Columns, FeatureWorld, blurred, with_gaps


class Streaming(FeatureWorld):
    """A video player picks each chunk's quality. A stall costs, and may drive the viewer away."""

    actions = ("240p", "480p", "720p", "1080p")
    discount = 0.92
    max_steps = 30
    tuned: tuple[float, ...] = (0.16, 0.04, 2.14, 0.55)
    _MEGABITS = np.array([0.4, 1.2, 3.0, 6.5])
    _PLEASURE = np.array([[1.2, 2.1, 2.4, 2.5], [0.8, 1.7, 2.6, 3.0], [0.2, 1.2, 2.5, 3.8]])
    """By screen and quality."""

    def start(self, n: int, rng: Rng) -> Columns:
        network = rng.choice(3, n, p=[0.35, 0.45, 0.2])
        typical = blurred(np.take([2.5, 4.0, 9.0], network), 0.5, rng)
        return {
            "network": network,
            "typical": typical,
            "speed": blurred(typical, 0.5, rng),
            "screen": rng.choice(3, n, p=[0.45, 0.3, 0.25]),
            "metered": rng.random(n) < 0.4,
            "battery": rng.uniform(5, 100, n),
            "buffer": rng.uniform(2, 8, n),
            "scene": rng.lognormal(0, 0.35, n),
            "quality": np.ones(n, int),
            "provider": np.char.add("isp-", rng.zipf(1.5, n).clip(max=25).astype(str)),
            "browser": rng.choice(["chrome", "safari", "firefox", "app"], n),
            "account_days": rng.lognormal(5, 1.3, n).round(),
            "hour": rng.integers(24, size=n),
        }

    def observe(self, state: Columns, rng: Rng) -> Columns:
        n, speed = len(state["speed"]), state["speed"]
        measured = blurred(1000 * speed, 0.15, rng)
        return {
            "buffer_s": state["buffer"].round(1),
            "buffer_frames": (30 * state["buffer"] + rng.normal(0, 3, n)).round(),
            "throughput_kbps": measured.round(),
            "bytes_per_s": blurred(125 * measured, 0.02, rng).round(),
            "probe_mbps": with_gaps(blurred(speed, 0.3, rng).round(2), 0.3, rng),
            "latency_ms": blurred(90 / np.sqrt(speed), 0.6, rng).round(),
            "chunk_weight": state["scene"].round(2),
            "last_height": np.take([240, 480, 720, 1080], state["quality"]),
            "network": np.take(["cellular", "wifi", "wired"], state["network"]),
            "screen": np.take(["phone", "laptop", "tv"], state["screen"]),
            "battery": np.where(state["screen"] == 2, np.nan, state["battery"].round()),
            "browser": with_gaps(state["browser"], 0.1, rng),
            **{name: state[name] for name in ("metered", "provider", "account_days", "hour")},
            **{f"counter_{k}": rng.lognormal(k, 1.5, n).round() for k in range(10)},
        }

    def step(self, state: Columns, action: Ints, rng: Rng) -> tuple[Columns, Floats, Any]:
        n = len(action)
        megabits = 4 * self._MEGABITS[action] * state["scene"]
        seconds = megabits / blurred(state["speed"], 0.3, rng)
        stall = (seconds - state["buffer"]).clip(0, 6)
        stutters = (state["screen"] < 2) & (state["battery"] < 20) & (action >= 2)
        bill = 0.12 * megabits * (state["metered"] & (state["network"] == 0))
        reward = self._PLEASURE[state["screen"], action] - 1.5 * stutters - bill - 0.8 * stall
        following = state | {
            "speed": blurred(state["speed"] ** 0.8 * state["typical"] ** 0.2, 0.3, rng),
            "buffer": ((state["buffer"] - seconds).clip(0) + 4).clip(max=20),
            "battery": (state["battery"] - 0.2).clip(1),
            "scene": rng.lognormal(0, 0.35, n),
            "quality": action,
        }
        reward += rng.normal(0, 0.5, n) - 0.2 * abs(action - state["quality"])
        return following, reward, rng.random(n) < 0.015 + 0.15 * (stall > 1)

    def logger(self, rows: Columns, rng: Rng) -> Ints:
        """Goes by the throughput alone."""
        speed = blurred(0.8 * rows["throughput_kbps"] / 1000, 0.4, rng)
        return self.slipping(np.digitize(speed, self._MEGABITS[1:]), 0.15, rng)

    def expert(self, rows: Columns) -> Ints:
        """The best immediate reward, less a price for the time that the download takes."""
        price, fading, caution, steadiness = self.tuned
        megabits = 4 * np.outer(rows["chunk_weight"], self._MEGABITS)
        seconds = 1000 * megabits / rows["throughput_kbps"][:, None]
        buffer = rows["buffer_s"][:, None]
        score = self._PLEASURE[(rows["screen"] == "laptop") + 2 * (rows["screen"] == "tv")]
        score -= 1.5 * np.outer(rows["battery"] < 20, [0, 0, 1, 1])
        score -= 0.12 * megabits * (rows["metered"] & (rows["network"] == "cellular"))[:, None]
        score -= price * np.exp(-fading * buffer) * seconds
        score -= caution * (1.3 * seconds - buffer).clip(0)
        last = np.digitize(rows["last_height"], [480, 720, 1080])
        return (score - 0.2 * steadiness * abs(np.arange(4) - last[:, None])).argmax(axis=1)


class Fishery(FeatureWorld):
    """A fleet sets each month's effort. The stock is only surveyed, and grows slowly once low."""

    actions = ("rest", "light", "heavy")
    discount = 0.95
    max_steps = 30
    tuned: tuple[float, ...] = (0.47, 0.47, 1.18, 0.2, 0.4)

    def start(self, n: int, rng: Rng) -> Columns:
        return {
            "stock": rng.uniform(0.2, 1, n),
            "species": rng.integers(3, size=n),
            "month": rng.integers(12, size=n),
            "price": rng.lognormal(0, 0.45, n),
            "wind": 16 * rng.weibull(2, n),
            "port": rng.choice(list("ABCDEFGH"), n),
            "depth": rng.lognormal(4, 0.7, n).round(),
        }

    def observe(self, state: Columns, rng: Rng) -> Columns:
        n, stock = len(state["stock"]), state["stock"]
        return {
            "sonar_tonnes": blurred(900 * stock, 0.25, rng).round(),
            "trawl_survey_kg": with_gaps(blurred(55 * stock, 0.15, rng).round(1), 0.4, rng),
            "egg_count": with_gaps(blurred(2e4 * stock**2, 0.7, rng).round(), 0.15, rng),
            "price": (3 * state["price"]).round(2),
            "auction_price": with_gaps(blurred(3.3 * state["price"], 0.03, rng).round(2), 0.1, rng),
            "wind_knots": state["wind"].round(),
            "wave_m": blurred(state["wind"] ** 2 / 150, 0.25, rng).round(1),
            "month": state["month"] + 1,
            "sea_temperature": (11 - 4 * np.cos(state["month"] / 2) + rng.normal(0, 1, n)).round(1),
            "species": np.take(["cod", "hake", "sprat"], state["species"]),
            "port": with_gaps(state["port"], 0.05, rng),
            "depth_m": state["depth"],
            "salinity": rng.normal(35, 0.5, n).round(1),
            "crew": rng.integers(4, 12, n),
        }

    def step(self, state: Columns, action: Ints, rng: Rng) -> tuple[Columns, Floats, Any]:
        n, stock = len(action), state["stock"]
        catch = blurred(np.take([0, 0.05, 0.16], action) * stock, 0.25, rng)
        costs = np.take([0, 1.0, 3.0], action) * np.where(state["wind"] > 24, 3, 1)
        spawns = self._spawns(state["species"] == 0, state["month"] + 1)
        left = (stock - catch * (1 + 1.5 * spawns)).clip(0.02)
        rate = np.take([0.16, 0.2, 0.32], state["species"]) * np.where(left < 0.25, 0.4, 1)
        following = state | {
            "stock": blurred(left + rate * left * (1 - left), 0.06, rng),
            "month": (state["month"] + 1) % 12,
            "price": blurred(state["price"] ** 0.7, 0.32, rng),
            "wind": 16 * rng.weibull(2, n),
        }
        return following, 100 * catch * state["price"] - costs, False

    def logger(self, rows: Columns, rng: Rng) -> Ints:
        """Goes by the sonar alone, and fishes too hard."""
        action = np.digitize(blurred(rows["sonar_tonnes"], 0.3, rng), [230, 520])
        return self.slipping(action, 0.15, rng)

    def expert(self, rows: Columns) -> Ints:
        light, heavy, greed, care, calm = self.tuned
        sonar = rows["sonar_tonnes"] / 900
        survey = rows["trawl_survey_kg"] / 55
        stock = np.where(np.isnan(survey), sonar, survey**0.7 * sonar**0.3)
        appeal = stock * (rows["price"] / 3) ** greed
        appeal *= np.where(self._spawns(rows["species"] == "cod", rows["month"]), care, 1)
        return np.digitize(appeal * np.where(rows["wind_knots"] > 24, calm, 1), [light, heavy])

    @staticmethod
    def _spawns(is_cod: Any, month: Ints) -> Any:
        """Cod spawn from February to April, and the others from June to August."""
        return abs(month - np.where(is_cod, 3, 7)) <= 1


class IdleOrders(Fishery):
    """The fleet always fishes lightly, so orders predict the catch and do not change it."""

    discount = 0.8
    max_steps = 15
    n_scored = 50

    def step(self, state: Columns, action: Ints, rng: Rng) -> tuple[Columns, Floats, Any]:
        return super().step(state, np.ones_like(action), rng)
