"""The report of `shallowplan recommend`."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from analysis.answers import AnswerFolder, spreadsheet_csv
from analysis.figures import recommendation as figures
from analysis.page import Link, Page, Plot, Table
from study.advice.logs.result import Recommendation
from study.core.wording import amount
from study.framework.fingerprint import Fingerprint
from study.runs.store import Location, Store

_POLICY = "policy.csv"
_DATA = "recommendation.json"
_SHOWN_ROWS = 60


def prepare_folder(location: Location | Store, log: object) -> AnswerFolder:
    """Refuse a folder that holds anything but advice from this log, before any slow work."""
    subject = Fingerprint(log).digest
    folder = AnswerFolder(Store.at(location), subject, kind="recommendation", source="log")
    folder.check()
    return folder


def write_recommendation(
    folder: AnswerFolder, source: str, found: Recommendation, paragraphs: Sequence[str]
) -> str:
    decision, *grounds = paragraphs
    page = Page(
        f"Is there a better policy in {source}?",
        grounds,
        blocks=list(_blocks(found)),
        links=[
            Link(_POLICY, _POLICY, "The policy, for a spreadsheet."),
            Link(_DATA, _DATA, "The whole answer, for a program."),
        ],
        decision=decision,
    )
    files = {
        _POLICY: spreadsheet_csv(found.policy_table),
        _DATA: json.dumps(found.to_json(), indent=1).encode(),
    }
    return folder.write(page, files)


def _blocks(found: Recommendation) -> Iterator[Plot | Table]:
    yield _policy(found)
    if found.is_judged:
        yield Plot(
            "held_out",
            "Judged on other episodes",
            "Left: each method's improvement, with a line down to its 95% lower bound. The chosen"
            " one is orange. Right: plain planning on the log's frequencies at each discount. That"
            " curve is noisy, so the best discount comes from the shrunk model, not from its peak.",
            [partial(figures.methods, found), partial(figures.single_discounts, found)],
        )
    if len(found.log_next):
        worth = [amount(worth) for worth in found.log_next.worth]
        yield _table(
            "What to log next",
            "The worth is what the policy could expect to gain from knowing the pair exactly.",
            found.log_next.assign(worth=worth),
        )


def _policy(found: Recommendation) -> Table:
    rows = found.policy_table
    caption = "An action's support is the number of logged steps that took it in the state."
    if len(rows) > _SHOWN_ROWS:
        first = rows.head(len(found.policy))
        rows = first.sort_values("visits", ascending=False, kind="stable").head(_SHOWN_ROWS)
        when = ", at the first step" if found.steps else ""
        caption += f" These are the most visited states{when}. {_POLICY} has them all."
    return _table("The policy" if found.verdict == "better" else "The best guess", caption, rows)


def _table(title: str, caption: str, frame: pd.DataFrame) -> Table:
    return Table(title, caption, list(frame.columns), list(frame.itertuples(index=False)))
