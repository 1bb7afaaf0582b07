"""The plots of `shallowplan recommend`. Each takes the result of `study.recommend_discount`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from analysis.style import BESIDE, DISTINCT, GUIDE, band, literal, ordered_colours, panel
from study.advice.logs.result import FittedRecommendation, Recommendation
from study.core.arrays import Floats, Rng
from study.core.estimates import Estimate

_SHOWN_COLUMNS = 12
_MOST_TICKS = 12


@panel
def methods(found: Recommendation, ax: Axes) -> None:
    """Each method's held-out improvement, down to its one-sided lower bound."""
    table = found.methods[::-1]
    places = np.arange(len(table))
    colours = np.where(table.method == found.method, DISTINCT[1], DISTINCT[0])
    ax.hlines(places, table.at_least, table.improvement, colors=list(colours))
    ax.scatter(table.at_least, places, marker="|", c=colours)
    ax.scatter(table.improvement, places, s=22, c=colours, zorder=3)
    ax.axvline(0, **GUIDE)
    ax.set_yticks(places, table.method)
    ax.locator_params("x", nbins=4)  # The long labels leave little room.
    ax.set_xlabel("Improvement over the logged behaviour")


@panel
def single_discounts(found: Recommendation, ax: Axes) -> None:
    table = found.candidates
    ax.plot(table.gamma, table.gain, marker="o", color=DISTINCT[0])
    ax.axhline(0, **GUIDE)
    ax.axvline(found.gamma, color=DISTINCT[1], linewidth=1, label="Best single discount")
    ax.set(xlabel="Planning discount γ", ylabel="Gain over planning for the objective")
    ax.legend()


@panel
def horizons(found: FittedRecommendation, ax: Axes) -> None:
    """The held-out improvement against the planning horizon 1 / (1 - γ), for raw columns."""
    table = found.candidates
    places = np.arange(len(table))
    band(ax, places, Estimate(table.improvement, table.low, table.high), marker="o")
    ax.axhline(0, **GUIDE)
    ax.axvline(places[table.gamma == found.gamma][0], color=DISTINCT[1], label="Chosen")
    ax.set_xticks(places, [f"{1 / (1 - g):.3g}" if g < 1 else "All" for g in table.gamma])
    ax.set(xlabel="Planning horizon, in steps", ylabel="Improvement over the logged behaviour")
    ax.legend()


@panel
def importance(found: FittedRecommendation, ax: Axes) -> None:
    table = found.importance.head(_SHOWN_COLUMNS)[::-1]
    ax.barh(range(len(table)), table.share, color=DISTINCT[0])
    ax.set_yticks(range(len(table)), [literal(name[:40]) for name in table.column])
    ax.set_xlabel("Share of the gain that is lost without it")


@panel
def actions(found: FittedRecommendation, which: str, ax: Axes) -> None:
    """Some logged rows, coloured by the action that was "logged" or that is "advised"."""
    *columns, logged, advised = (column for _, column in found._examples.items())
    rng = np.random.default_rng(0)
    first, second, *_ = *columns, pd.Series("", logged.index, name="")
    x, y = _placed(first, ax.xaxis, rng), _placed(second, ax.yaxis, rng)
    labels = found.policy.actions.labels
    colours = DISTINCT if len(labels) <= len(DISTINCT) else ordered_colours(len(labels))
    place = pd.Index(labels, object, tupleize_cols=False).get_indexer(
        logged if which == "logged" else advised
    )
    ax.scatter(x, y, s=5, c=[colours[i] if i >= 0 else "0.8" for i in place], linewidths=0)
    ax.set_title("Current practice" if which == "logged" else "The policy")
    if which == "advised":
        for i in range(0, len(labels), 1 + len(labels) // _MOST_TICKS):
            ax.scatter([], [], color=colours[i], label=literal(str(labels[i])[:30]))
        ax.legend(title="Action", **BESIDE)


def _placed(column: pd.Series, axis: Axis, rng: Rng) -> Floats:
    """Positions along the axis. Rows that share a value are spread, so that all can be seen."""
    axis.set_label_text(literal(str(column.name)[:50]))
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
        gaps = np.diff(np.unique(values[~np.isnan(values)]))
        return values + rng.uniform(-0.35, 0.35, len(values)) * (gaps.min() if len(gaps) else 1)
    labels = column.astype(str).value_counts().index[:_MOST_TICKS]
    axis.set_ticks(range(len(labels)), [literal(label[:12]) for label in labels])
    places = labels.get_indexer(column.astype(str))
    return np.where(places < 0, np.nan, places) + rng.uniform(-0.35, 0.35, len(places))
