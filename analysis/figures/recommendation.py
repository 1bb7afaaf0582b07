"""The plots of `shallowplan recommend`. Each takes the result of `study.recommend_discount`."""

import numpy as np
from matplotlib.axes import Axes

from analysis.style import DISTINCT, GUIDE, panel
from study.advice.logs.result import Recommendation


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
