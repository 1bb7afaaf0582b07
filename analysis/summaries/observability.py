"""The `observability` study, reduced in one pass with flat memory.

Arrays run over levels, from most observations to fewest, and then over discounts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from analysis.run import Run, cached_summary
from analysis.samples import SHRINKAGE, SLACK, Check, Differences, Rows, mean_of_known, where_known
from analysis.statistics import Estimate, Histogram, Moments
from study.core.arrays import Bools, Floats, ratio_or_nan

SURVIVAL_GAMMAS = np.linspace(0, 1, 101)
SURVIVAL_HORIZONS = np.geomspace(1, 1e4, 81)


@dataclass
class Fall:
    """How a quantity falls from the most observations to fewer, beside models of matched size.

    A model's fall is its value at the first level, less its mean at the others. The level of one
    observation is left out, since everything is 0 there.

    Attributes:
        by_level: The quantity itself, over all models.
        matched_by_level: The same in the matched models.
        by_size: The fall in the matched models.
        by_hiding: How much further it falls with merged states, model by model.
        hiding_less_size: `by_hiding` less `by_size`, model by model.
    """

    by_level: Moments = field(default_factory=Moments)
    matched_by_level: Moments = field(default_factory=Moments)
    by_size: Moments = field(default_factory=Moments)
    by_hiding: Differences = field(default_factory=Differences)
    hiding_less_size: Differences = field(default_factory=Differences)


@dataclass
class Blackwell:
    """The Blackwell discount, exactly and by the paper's grid.

    Attributes:
        survival, long_survival: Whether it exceeds `SURVIVAL_GAMMAS` and `SURVIVAL_HORIZONS`.
        histograms: Of the columns `blackwell` and `blackwell_grid`.
        blind: That it is 0 with one observation. The control has the next fewest.
        scan: That the grid finds it. The control's grid ends at its middle.
    """

    fall: Fall = field(default_factory=Fall)
    survival: Moments = field(default_factory=Moments)
    long_survival: Moments = field(default_factory=Moments)
    grid: Moments = field(default_factory=Moments)
    grid_long_survival: Moments = field(default_factory=Moments)
    grid_miss: Moments = field(default_factory=Moments)
    histograms: dict[str, Histogram] = field(
        default_factory=lambda: {
            column: Histogram(0.025, 0.975, 20) for column in ("blackwell", "blackwell_grid")
        }
    )
    blind: Check = field(default_factory=Check)
    scan: Check = field(default_factory=Check)
    n_unsettled: int = 0
    n_set_aside: int = 0


@dataclass
class Losses:
    """What each γ loses, in the abstract model and in the ground model.

    Attributes:
        bias_fall: Of the bias at the lowest γ less that at the highest.
        early_bias_fall: From the lowest γ to the middle one, at the first level.
        gain: The ground loss at the highest γ, less that at each γ.
        some_better, some_worse: Whether any γ has a gain, or a negative one, in hindsight.
    """

    normalized_bias: Moments = field(default_factory=Moments)
    blackwell_bias: Moments = field(default_factory=Moments)
    ground_loss: Moments = field(default_factory=Moments)
    bias_fall: Fall = field(default_factory=Fall)
    early_bias_fall: Differences = field(default_factory=Differences)
    gain: Differences = field(default_factory=Differences)
    some_better: Moments = field(default_factory=Moments)
    some_worse: Moments = field(default_factory=Moments)


@dataclass
class Structure:
    """κ and δ as ratios to the ground model's, and Theorem 2.

    Attributes:
        kappa_fall: Of κ itself, at the highest of `variation_gammas`.
        lifted_gap: Δ. It is 0 at a level that hides nothing.
    """

    kappa: Moments = field(default_factory=Moments)
    kappa_histogram: Histogram = field(default_factory=lambda: Histogram(0, 5, 5001))
    kappa_fall: Fall = field(default_factory=Fall)
    kappa_grows: Moments = field(default_factory=Moments)
    delta: Moments = field(default_factory=Moments)
    delta_histogram: Histogram = field(default_factory=lambda: Histogram(0, 5, 5001))
    lifted_gap: Moments = field(default_factory=Moments)
    delta_bound: Check = field(default_factory=Check)
    history_delta_bound: Check = field(default_factory=Check)
    kappa_bound: Check = field(default_factory=Check)
    belief_kappa_bound: Check = field(default_factory=Check)
    kappa_violation: Moments = field(default_factory=Moments)
    belief_kappa_violation: Moments = field(default_factory=Moments)


class Pick(NamedTuple):
    """A level and a discount, by position, with their gain in the models that did not pick them."""

    level: int
    gamma: int
    gain: Estimate
    cases: int


@dataclass(frozen=True)
class Summary:
    levels: list[int]
    gammas: Floats
    variation_gammas: Floats
    blackwell: Blackwell
    losses: Losses
    structure: Structure

    @property
    def hides(self) -> Bools:
        """Whether a policy loses anything by each level's view."""
        return (self.structure.lifted_gap.total > 0).any(axis=1)

    def best_shorter(self, among: Bools) -> Pick | None:
        """The level and shorter horizon that gain most in the ground model."""
        gain = self.losses.gain
        candidates = np.where(among[:, None], gain.picking.mean.value[:, :-1], np.nan)
        if np.isnan(candidates).all():
            return None
        level, gamma = map(int, np.unravel_index(np.nanargmax(candidates), candidates.shape))
        cases = int(gain.judging.count[level, gamma])
        return Pick(level, gamma, gain.judging.mean.at(level, gamma), cases)


@cached_summary
def summarise(run: Run) -> Summary:
    reader = _Reader(run)
    return Summary(
        reader.levels.tolist(),
        reader.gammas,
        reader.variation_gammas,
        _blackwell(reader),
        _losses(reader),
        _structure(reader),
    )


class _Reader:
    """A run's tables, one unit at a time, with the levels in descending order."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._order = np.argsort(run.config["n_obs"])[::-1]
        self.levels = np.array(run.config["n_obs"])[self._order]
        self.gammas = np.array(run.config["gammas"])
        self.variation_gammas = np.array(run.config["variation_gammas"])

    def models(self, *columns: str) -> Iterator[Rows]:
        return self._units("models", columns)

    def horizons(self, *columns: str) -> Iterator[Rows]:
        return self._units("horizons", columns, len(self.gammas))

    def variations(self, *columns: str) -> Iterator[Rows]:
        return self._units("variations", columns, len(self.variation_gammas))

    def _units(self, table: str, columns: tuple[str, ...], *shape: int) -> Iterator[Rows]:
        is_sorted = (np.diff(self._order) == 1).all()
        for rows in self._run.arrays(table, columns, len(self.levels), *shape):
            yield rows if is_sorted else {name: rows[name][:, self._order] for name in columns}

    def add_fall(self, fall: Fall, values: Floats, matched: Floats) -> None:
        """Both arrays have the axes (model, level)."""
        fall.by_level.add(values)
        fall.matched_by_level.add(matched)
        by_size = self._fall(matched)
        by_hiding = self._fall(values) - by_size
        fall.by_size.add(by_size)
        fall.by_hiding.add(by_hiding)
        fall.hiding_less_size.add(by_hiding - by_size)

    def _fall(self, values: Floats) -> Floats:
        seeing = values[:, self.levels > 1]
        return values[:, 0] - mean_of_known(seeing[:, 1:], axis=1)


def _blackwell(reader: _Reader) -> Blackwell:
    found = Blackwell()
    gammas = reader.gammas
    long_gammas = 1 - 1 / SURVIVAL_HORIZONS
    columns = ("blackwell", "blackwell_grid", "blackwell_set_aside", "matched_blackwell")
    for rows in reader.models(*columns):
        exact = rows["blackwell"]
        grid = rows["blackwell_grid"]
        is_settled = ~np.isnan(exact)
        reader.add_fall(found.fall, exact, rows["matched_blackwell"])
        found.grid.add(grid)
        for column, histogram in found.histograms.items():
            histogram.add(rows[column])
        found.survival.add(_exceeds(exact, SURVIVAL_GAMMAS))
        found.long_survival.add(_exceeds(exact[:, 0], long_gammas))
        # The scan's lowest answer stands for 0.
        scanned = np.where(grid[:, 0] > gammas[0], grid[:, 0], 0)
        found.grid_long_survival.add(_exceeds(scanned, long_gammas))
        found.n_unsettled += int((~is_settled).sum())
        found.n_set_aside += int((~np.isnan(rows["blackwell_set_aside"])).sum())

        # A scan that works ends on the first grid point at or above the exact discount.
        point_below = np.append(-1, gammas)[gammas.searchsorted(grid)]
        is_missed = (exact > grid + SLACK) | (exact < point_below - SLACK)
        found.grid_miss.add(where_known(exact, is_missed))
        found.scan.statement.add(is_missed, is_settled)
        found.scan.control.add(exact > gammas[middle(gammas)] + SLACK, is_settled)

        if reader.levels[-1] == 1:
            found.blind.statement.add(exact[:, -1] > 0, is_settled[:, -1])
            found.blind.control.add(exact[:, -2:-1] > 0, is_settled[:, -2:-1])
    return found


def middle(gammas: Floats) -> int:
    return len(gammas) // 2


def _exceeds(discounts: Floats, thresholds: Floats) -> Floats:
    return where_known(discounts[..., None], discounts[..., None] > thresholds)


def _losses(reader: _Reader) -> Losses:
    found = Losses()
    horizons = reader.horizons("normalized_bias", "blackwell_bias", "ground_loss")
    for rows, models in zip(horizons, reader.models("matched_bias_fall"), strict=True):
        bias = rows["normalized_bias"]
        loss = rows["ground_loss"]
        found.normalized_bias.add(bias)
        found.blackwell_bias.add(rows["blackwell_bias"])
        found.ground_loss.add(loss)
        if len(reader.gammas) > 1:
            found.early_bias_fall.add(bias[:, 0, 0] - bias[:, 0, middle(reader.gammas)])
        bias_fall = bias[:, :, 0] - bias[:, :, -1]
        reader.add_fall(found.bias_fall, bias_fall, models["matched_bias_fall"])
        gain = loss[:, :, -1:] - loss
        found.gain.add(gain)
        longest = loss[:, :, -1]
        found.some_better.add(where_known(longest, gain.max(axis=2) > SLACK))
        found.some_worse.add(where_known(longest, gain.min(axis=2) < -SLACK))
    return found


def _structure(reader: _Reader) -> Structure:
    found = Structure()
    models = reader.models(
        "action_variation",
        "action_variation_ratio",
        "ground_action_variation",
        "history_action_variation",
        "matched_value_variation",
    )
    variations = reader.variations(
        "value_variation",
        "belief_value_variation",
        "ground_value_variation",
        "lifted_gap",
        "value_variation_bound",
    )
    for by_model, rows in zip(models, variations, strict=True):
        _add_action_variation(found, by_model)
        ground = rows["ground_value_variation"]
        kappa = rows["value_variation"]
        ratio = ratio_or_nan(kappa, ground)
        found.kappa.add(ratio)
        found.kappa_histogram.add(ratio)
        found.kappa_grows.add(where_known(ratio, ratio > 1 + SLACK))
        reader.add_fall(found.kappa_fall, kappa[:, :, -1], by_model["matched_value_variation"])
        found.lifted_gap.add(rows["lifted_gap"] > SLACK * ground)
        bound = rows["value_variation_bound"] * (1 + SLACK)
        _add_kappa_bound(found.kappa_bound, found.kappa_violation, kappa, bound)
        belief = rows["belief_value_variation"]
        _add_kappa_bound(found.belief_kappa_bound, found.belief_kappa_violation, belief, bound)
    return found


def _add_kappa_bound(check: Check, shares: Moments, kappa: Floats, bound: Floats) -> None:
    shares.add(kappa > bound)
    check.statement.add(kappa > bound)
    check.control.add(kappa > bound / SHRINKAGE)


def _add_action_variation(found: Structure, rows: Rows) -> None:
    found.delta.add(rows["action_variation_ratio"])
    found.delta_histogram.add(rows["action_variation_ratio"])
    for check, delta, bound in (
        (found.delta_bound, rows["action_variation"], rows["ground_action_variation"]),
        (found.history_delta_bound, rows["history_action_variation"], rows["action_variation"]),
    ):
        check.statement.add(delta > bound + SLACK, ~np.isnan(delta))
        check.control.add(delta > bound / SHRINKAGE + SLACK, ~np.isnan(delta))
