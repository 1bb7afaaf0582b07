"""What the search tried, and how its winner fares on fresh seeds."""

import numpy as np
from matplotlib.axes import Axes

from analysis.run import Run
from analysis.statistics import mean
from analysis.style import DISTINCT, GUIDE, band, panel
from analysis.summaries.tune import by_candidate, summarise
from study.experiments.candidates import Candidate

_LABELS = {
    "gamma": "Discount γ",
    "gae_lambda": "GAE λ",
    "memory": "Observations remembered",
    "learning_rate": "Learning rate",
    "n_epochs": "Epochs in an update",
}


@panel
def search(run: Run, ax: Axes, setting: str = "gamma") -> None:
    """Each candidate's mean return by one of its settings. A larger dot has more agents."""
    searched = summarise(run).searched
    values = sorted({getattr(candidate, setting) for candidate in searched})
    ax.scatter(
        [values.index(getattr(candidate, setting)) for candidate in searched],
        [returns.mean() for returns in searched.values()],
        s=[18 * np.sqrt(len(returns)) for returns in searched.values()],
        color=DISTINCT[0],
        alpha=0.6,
    )
    ax.set_xticks(range(len(values)), [f"{value:g}" for value in values])
    ax.set(xlabel=_LABELS[setting], ylabel="Mean return in the search")


@panel
def confirmation(run: Run, ax: Axes) -> None:
    """The learning curves of the winner and the default, on fresh seeds."""
    default = Candidate.default(run.config)
    for key, rows in by_candidate(run, "curves", is_confirmation=True).items():
        by_agent = rows.pivot(index="seed", columns="step", values="mean_return").ffill(axis=1)
        label, colour = ("Default", DISTINCT[1]) if key == default else ("Winner", DISTINCT[0])
        band(ax, np.array(by_agent.columns) / 1000, mean(by_agent), color=colour, label=label)
    if confirmed := summarise(run).confirmation:
        ax.axhline(confirmed.random.value, label="Random policy", **GUIDE)
    ax.set(xlabel="Thousands of steps", ylabel="Return in training")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
