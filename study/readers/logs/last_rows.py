"""The ways to read an episode that stops with no mark: it really ended, or it was cut off."""

import numpy as np

from study.core.arrays import Bools
from study.core.wording import counted
from study.readers.logs.chains import Chains
from study.readers.logs.evidence import CHANCE, means_differ
from study.readers.logs.log import OFTEN, UNKNOWN
from study.readers.logs.rows import CodedRows

ENDINGS = ("end", "cut", "early", "always")


def readings(
    rows: CodedRows, chains: Chains, endings: str | None, is_marked: bool, is_total: bool
) -> dict[str, Bools]:
    """The unmarked ends under each plausible value of `endings`, the most natural first.

    It is empty if no step is in doubt. A log that marks its ends leaves only stuck steps so.
    """
    in_doubt = chains.is_stuck if is_marked else chains.is_stuck | chains.is_final
    if not in_doubt.any():
        return {}
    stops_early = in_doubt & ~_at_limit(rows, chains)
    ends = {"end": in_doubt, "early": stops_early | chains.is_stuck, "cut": np.zeros_like(in_doubt)}
    if endings is not None:
        names = [endings]
    elif is_marked:
        names = ["cut", "end"]
    elif _pays_only_at_the_end(rows, chains):
        # Unless some stopped at the limit while they still waited for their reward.
        waits = (
            in_doubt
            & ~stops_early
            & (rows.reward == 0)
            & (rows.is_raw | _is_ever_left(rows, chains))
        )
        names = ["end", "early"] if waits.any() and stops_early.any() else ["end"]
    elif (stops_early & chains.is_final).any():
        names = ["early", "end" if is_total else "cut"]
    elif _are_special(rows, chains):
        names = ["end", "cut"]
    else:
        names = ["end" if is_total else "cut"]
    first, *others = names
    differing = [name for name in others if (ends[name] != ends[first]).any()]
    return {name: ends[name] for name in (first, *differing)}


def note_on(name: str, ends: Bools) -> str:
    if not ends.any():
        return "Episodes that stop with no mark were taken to be cut off, and not to end."
    which = "before the limit of length or time" if name == "early" else "with no mark"
    return f"A real end was assumed for {counted(int(ends.sum()), 'episode')} that stopped {which}."


def _at_limit(rows: CodedRows, chains: Chains) -> Bools:
    """The last steps of episodes that share the greatest length, or last until the export."""
    is_last = rows.is_last | (chains.is_final & ~np.roll(rows.is_closing, -1))
    limits = [chains.step == chains.step.max()]
    if rows.time is not None and not is_last.all():
        # The next row would have come after the last time in the log.
        interval = np.median(np.diff(rows.time)[~is_last[:-1]])
        limits.append((rows.time + interval > rows.time.max()) | (rows.time == rows.time.max()))
    shared = [limit for limit in limits if (limit & is_last).sum() >= min(2, is_last.sum())]
    return rows.on_last_step(is_last & np.any(shared, axis=0))


def _pays_only_at_the_end(rows: CodedRows, chains: Chains) -> bool:
    """That includes a log of single rows. k rewards are all on last rows with chance share^k."""
    if rows.is_last.all():
        return rows.successor is None
    is_final = chains.is_final[rows.is_step]
    is_paid = rows.reward[rows.is_step] != 0
    is_unlikely = is_final.all() or is_final.mean() ** is_paid.sum() < CHANCE
    return not is_paid[~is_final].any() and bool(is_unlikely)


def _is_ever_left(rows: CodedRows, chains: Chains) -> Bools:
    """For each row, whether any step shows what follows its state."""
    return np.isin(rows.state, rows.state[rows.is_step & (chains.successor != UNKNOWN)])


def _are_special(rows: CodedRows, chains: Chains) -> bool:
    """Whether last steps reach or stand in states that are never left, or pay unlike the rest."""
    never_left = rows.state[chains.is_final & ~_is_ever_left(rows, chains)]
    if chains.is_stuck.any() or (np.bincount(never_left) >= OFTEN).any():
        return True
    # Raw states are no strata, so last steps are compared only with the steps just before them.
    step = rows.is_step & ((not rows.is_raw) | chains.is_final | np.roll(chains.is_final, -1))
    return means_differ(np.nan_to_num(rows.reward[step]), chains.is_final[step], rows.stratum[step])
