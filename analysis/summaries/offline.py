"""The `offline` study, by world and log size. A repeat is the independent thing."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from analysis.run import Run, cached_summary
from analysis.statistics import mean
from study.core.arrays import Floats
from study.core.estimates import Estimate

OURS = "recommend"
RIVALS = ("plug-in", "spibb", "penalty", "borrow", "usual")
FEATURE_RIVALS = ("boosted", "kernel")
GROUPS = {
    "design": "design worlds",
    "held-out": "held-out worlds",
    "features": "feature worlds",
    "own": "your model",
}
"""The groups in which methods are compared, each apart from the others."""
TRAP_GROUPS = ("trap", "twin")
"""The groups in which only the verdict is examined."""
WORST_SHARE = 0.1
_LOG = ["group", "world", "n_episodes", "repeat"]
_CELL = ["world", "n_episodes"]
_ROUNDING = 1e-9
"""Relative to the logged value: by how much a bound may exceed an improvement that it equals."""


@dataclass(frozen=True)
class OfflineSummary:
    """Both tables have one row for each log, in the same order.

    Attributes:
        logs: The table `verdicts`, with our policy's true `improvement`, and 1, 0 or NaN for
            whether the bound `holds` and whether the plug-in policy's `promise_holds`, and for
            whether the verdict is `rightly_better` or `falsely_better`.
        shares: A column for each method.
    """

    logs: pd.DataFrame
    shares: pd.DataFrame

    def where(self, column: str, *values: str) -> "OfflineSummary":
        rows = self.logs[column].isin(values)
        return OfflineSummary(self.logs[rows], self.shares[rows])

    @property
    def worlds(self) -> list[str]:
        return list(self.logs["world"].unique())

    @property
    def rivals(self) -> tuple[str, ...]:
        """Of one group."""
        return FEATURE_RIVALS if (self.logs["group"] == "features").all() else RIVALS

    @property
    def methods(self) -> tuple[str, ...]:
        return OURS, "recommend-if-better", *self.rivals

    @property
    def n_repeats(self) -> int:
        return self.logs["repeat"].nunique()

    def cells(self) -> dict[tuple[str, int], "OfflineSummary"]:
        """By world, in the order of the run, and then by ascending size."""
        found = self.logs.groupby(_CELL).groups
        keys = sorted(found, key=lambda key: (self.worlds.index(key[0]), key[1]))
        return {
            key: OfflineSummary(self.logs.loc[found[key]], self.shares.loc[found[key]])
            for key in keys
        }

    def mean_share(self, method: str) -> Estimate:
        return mean(self.shares[method])

    def worst_share(self, method: str) -> float:
        """The mean of the lowest tenth."""
        shares = np.sort(self.shares[method].dropna())
        return shares[: ceil(WORST_SHARE * len(shares))].mean() if len(shares) else np.nan

    def by_repeat(self, values: pd.Series) -> Floats:
        """Each repeat's mean over the cells. The logs of one repeat may share a random world."""
        return values.groupby(self.logs["repeat"]).mean().dropna().to_numpy()


@cached_summary
def summarise(run: Run) -> OfflineSummary:
    logs = run.table("verdicts").set_index(_LOG)
    policies = run.table("policies").pivot(index=_LOG, columns="method").reindex(logs.index)
    improvement = policies["improvement"]
    rounding = _ROUNDING * logs["logged_value"].abs()

    def holds(bound: pd.Series, true: pd.Series) -> pd.Series:
        return (bound <= true + rounding).astype(float).where(bound.notna() & true.notna())

    # On raw columns, boosted fitted Q iteration is the plain planner that trusts its own fit.
    planners = improvement.reindex(columns=["plug-in", "boosted"])
    plug_in = planners["plug-in"].fillna(planners["boosted"])
    logs["improvement"] = improvement[OURS]
    logs["holds"] = holds(logs["improvement_at_least"], improvement[OURS])
    logs["promise_holds"] = holds(logs["plug_in_promise"], plug_in)
    logs["promises_gain"] = logs["plug_in_promise"] > rounding
    logs["plug_in_improvement"] = plug_in
    logs["promises_falsely"] = logs["promises_gain"] & (plug_in <= 0)
    is_better = (logs["verdict"] == "better").astype(float).where(improvement[OURS].notna())
    logs["rightly_better"] = is_better * (improvement[OURS] > 0)
    logs["falsely_better"] = is_better - logs["rightly_better"]
    return OfflineSummary(logs.reset_index(), policies["share"].reset_index(drop=True))
