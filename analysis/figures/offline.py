"""Each method's share of the possible gain, against the size of the log."""

import numpy as np
from matplotlib.axes import Axes

from analysis.run import Run
from analysis.style import GUIDE, panel, series_style
from analysis.summaries.offline import summarise
from study.core.estimates import Estimate

_DODGE = 0.045
"""The gap between methods, as a share of that between sizes, so that no method hides another."""


@panel
def shares(run: Run, ax: Axes, world: str, worst: bool = False) -> None:
    """The mean with its interval, or the mean of the worst tenth of the logs."""
    part = summarise(run).where("world", world)
    cells = part.cells()
    for index, method in enumerate(part.methods):
        x = np.arange(len(cells)) + _DODGE * (index - len(part.methods) // 2)
        style = series_style(index)
        style.update(label=method, lw=2.2 if index == 0 else 0.9)
        if worst:
            ax.plot(x, [cell.worst_share(method) for cell in cells.values()], **style)
        else:
            value, low, high = Estimate.stack(cell.mean_share(method) for cell in cells.values())
            ax.errorbar(x, value, [value - low, high - value], elinewidth=0.7, **style)
    ax.axhline(0, **GUIDE)
    ax.set_xticks(range(len(cells)), [f"{size:,}" for _, size in cells])
    ax.set(
        title=world,
        xlabel="Episodes in the log",
        ylabel="Share in the worst 10% of logs" if worst else "Mean share of the possible gain",
    )
    if ax is ax.figure.axes[0]:
        handles, labels = ax.get_legend_handles_labels()
        ax.figure.legend(handles, labels, loc="outside lower center", ncols=4)
