"""The report of `tune`, with `best.json` and `policy.npz` beside it."""

import json
from dataclasses import replace
from functools import partial

from analysis.answers import AnswerFolder, with_files
from analysis.figures import tune as figures
from analysis.page import Code, Page, Plot, Table
from analysis.publish import write_report
from analysis.run import Run
from analysis.summaries.ppo import return_spec
from analysis.summaries.tune import TuneSummary, summarise
from analysis.tuning import Tuning
from study.experiments.candidates import Candidate
from study.framework.fingerprint import digest
from study.runs.store import Location, Store


def page(run: Run) -> Page:
    summary = summarise(run)
    title = f"The settings to train with on {run.config['env']}"
    search = Plot(
        "search",
        "What the search tried",
        "A dot is a candidate, and a larger one had more agents. The best look better than they"
        " are, since they were picked for it.",
        [partial(figures.search, run, setting=name) for name in Candidate._fields],
        same_scale=True,
    )
    if summary.confirmation is None:
        unfinished = "The search is not finished. Repeat its command."
        return Page(title, [unfinished], blocks=[search, _candidates(summary)])
    curves = Plot(
        "confirmation",
        "The winner and the default on fresh seeds",
        "The mean over agents, with its 95% interval.",
        [partial(figures.confirmation, run)],
    )
    answer = Tuning.of(run)
    programs = [
        Code(
            "Train it with Stable-Baselines3",
            "This is the learner that was searched. study.as_in_training adds the memory and the"
            " noise, and scales actions and rewards.",
            answer.stable_baselines3_code,
        ),
        Code(
            "Train it with RLlib",
            "This is the same learner. cluster.rllib_config gives a PPOConfig with our own network,"
            " schedules and loss, since RLlib has no settings for some of them.",
            answer.rllib_code,
        ),
    ]
    blocks: list[Plot | Table | Code] = [curves, *programs, search, _candidates(summary)]
    return with_files(Page(title, blocks=blocks), answer, "best.json")


def write(answer: Tuning, folder: Location) -> str:
    """`Tuning.write`. A folder other than the run's own gets the report without the tables."""
    run = answer.run
    store = Store.at(folder)
    if store.root == run.store.root and store.filesystem.equals(run.store.filesystem):
        return write_report(store)
    subject = digest(json.dumps(run.manifest.hashes.get("env", run.config["env"])).encode())
    shown = replace(page(run), warnings=run.manifest.notes, details=run.config)
    return AnswerFolder(store, subject, "search result", "environment").write(shown)


def _candidates(summary: TuneSummary) -> Table:
    spec = return_spec([returns.mean() for returns in summary.searched.values()])
    rows = [
        [*(f"{value:g}" for value in candidate), len(returns), f"{returns.mean():{spec}}"]
        for candidate, returns in summary.searched.items()
    ]
    caption = "The winner need not lead here, since the search also weighs similar candidates."
    header = ["γ", "λ", "Memory", "Learning rate", "Epochs", "Agents", "Mean return"]
    return Table("Candidates", caption, header, rows)
