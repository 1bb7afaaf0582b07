"""Fig. 4 of the first paper, its uncertainty, and the learning curves."""

import numpy as np
from matplotlib.axes import Axes

from analysis.run import Run
from analysis.statistics import mean
from analysis.style import BESIDE, GUIDE, band, ordered_colours, panel, series_style
from analysis.summaries.ppo import summarise


@panel
def authors_figure(run: Run, ax: Axes) -> None:
    """Fig. 4: the mean return, with the mean over agents of the deviation over episodes."""
    for index, level in enumerate(summarise(run).levels.values()):
        ax.errorbar(
            level.gammas,
            level.means,
            yerr=[deviations.mean() for deviations in level.deviations.values()],
            capsize=3,
            elinewidth=1,
            label=f"{level.sigma:g}",
            **series_style(index),
        )
    _mark_random(run, ax)
    ax.set(xlabel="Discount γ", ylabel="Mean return")
    ax.legend(title="Noise σ")


@panel
def with_intervals(run: Run, ax: Axes, statistic: str = "Mean") -> None:
    """The "Mean" or "Interquartile mean" over agents, with its bootstrap interval."""
    for index, level in enumerate(summarise(run).levels.values()):
        estimates = level.estimates(statistic)
        band(ax, level.gammas, estimates, label=f"{level.sigma:g}", **series_style(index))
    _mark_random(run, ax)
    ax.set(xlabel="Discount γ", ylabel=f"{statistic} of returns")
    ax.legend(title="Noise σ")


@panel
def learning_curves(run: Run, ax: Axes, sigma: float) -> None:
    """The mean over agents of the return in training, for each discount at one noise level."""
    curves = summarise(run).levels[sigma].curves
    colours = ordered_colours(len(curves))
    for (gamma, by_agent), colour in zip(curves.items(), colours, strict=True):
        thousands_of_steps = np.array(by_agent.columns) / 1000
        band(ax, thousands_of_steps, mean(by_agent), color=colour, label=f"{gamma:g}")
    ax.set(xlabel="Thousands of steps", ylabel="Return in training", title=f"Noise σ = {sigma:g}")
    ax.legend(title="Discount γ", **BESIDE)


def _mark_random(run: Run, ax: Axes) -> None:
    if random := summarise(run).random:
        ax.axhline(random.value, label="Random policy", **GUIDE)
