"""`tune`: a run that grows by rounds, each planned from the results of those before."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from cluster import search
from cluster.connection import connect
from cluster.job import Job
from cluster.ppo import require_extra, trainer_named
from cluster.resume import assess
from cluster.runner import before_work, finish
from study.core.errors import InputError
from study.core.validation import check_count
from study.core.wording import counted
from study.experiments import ppo
from study.experiments import tune as tuned
from study.experiments.candidates import CONFIRMATION, INTERFACE, Candidate
from study.experiments.catalog import TUNE
from study.framework.experiment import Experiment, Unit
from study.framework.extensions import Extension
from study.runs.hold import hold
from study.runs.parts import part_name, read_part
from study.runs.store import Location, Store, writing_to


def units(config: tuned.TuneConfig) -> list[Unit]:
    interface = config.interface()
    require_extra(config.training(1).trainer, config.gpus_per_trial)
    return tuned.units(config, interface)


EXPERIMENT = Experiment(
    TUNE,
    tuned.TuneConfig,
    tuned.TABLES,
    units,
    partial(tuned.measure, trainer_named=trainer_named),
    counts="agents",
    growable="plan",
    trial_resources=ppo.trial_resources,
)


def tune(
    env: Any,
    out: Location | None = None,
    *,
    address: str | None = None,
    workers: int | None = None,
    **settings: Any,
) -> Path | str:
    """Search for the settings to train with, or resume that, and return the run's folder.

    `shallowplan.tune` also writes the report, and returns the answer.

    Args:
        env: A Gymnasium id, `file.py:name`, or a function that makes the environment.
        out: A folder or a URI. `runs/tune` by default.
        address, workers: As for `cluster.run`.
        settings: Those of docs/tune.md.
    """
    if "plan" in settings:
        raise InputError("plan is not a setting that tune takes.")
    if workers is not None:
        check_count(workers, "workers")
    out = out or f"runs/{TUNE}"
    store = Store.at(out)
    settings = {**settings, "env": env}
    job = planned(settings, [], store)

    with hold(store, TUNE) as held, ExitStack() as connection:
        if held.stored and held.stored.tables != job.manifest().tables:
            raise held.refusal(
                ["it searched other settings, and shallowplan report still opens it"]
            )
        is_connected = False
        plan = held.stored.config["plan"] if held.stored else following_plan(job)
        while plan:
            resumption = assess(planned(settings, plan, store), held)
            job = resumption.job
            if not resumption.doubted:
                held.record(resumption.manifest)
            if resumption.has_work:
                if not is_connected:
                    connection.enter_context(connect(address, workers))
                    before_work(resumption)
                    is_connected = True
                _announce(job)
                finish(resumption)
            held = replace(held, stored=resumption.manifest)
            plan = following_plan(job)
        held.check_lock()
        record_interface(job)
    return str(out) if "://" in str(out) else Path(out)


def planned(settings: Mapping[str, Any], plan: Iterable[Any], store: Store) -> Job:
    source = Extension(TUNE, EXPERIMENT, built_in=TUNE)
    return Job.planned(source, {**settings, "plan": tuple(plan)}, {}, {}, store)


def following_plan(job: Job) -> list[tuned.Allotment]:
    """A finished job's plan with one more round, or nothing if it is whole."""
    config: Any = job.config
    added = search.next_round(config, _returns(job, before=CONFIRMATION))
    return [*config.plan, *added] if added else []


def _returns(job: Job, before: int) -> search.CandidateReturns:
    """Of the rounds before that one."""
    returns: dict[Candidate, list[float]] = {}
    for unit in job.units:
        if tuned.round_of(unit) < before:
            for row in read_part(job.store, part_name("agents", unit.name)).to_pylist():
                candidate = Candidate._make(row[name] for name in Candidate._fields)
                returns.setdefault(candidate, []).append(row["mean_return"])
    return returns


def record_interface(job: Job) -> None:
    """Store what turns the run's weights into policies."""
    interface = replace(job.units[0].data.interface, memory=1)
    with writing_to(job.store):
        job.store.write(INTERFACE, json.dumps(interface.to_json()).encode())


def _announce(job: Job) -> None:
    config: Any = job.config
    number = config.plan[-1].round
    count = sum(entry.round == number for entry in config.plan)
    what = "the winner and the default" if number == CONFIRMATION else f"{count} of the candidates"
    say = partial(print, f"{TUNE}:", file=sys.stderr, flush=True)
    if returns := _returns(job, before=number):
        own = returns[best := search.leader(config, returns)]
        say(
            f"the leader is {best}. It returns {fmean(own):.4g}, over {counted(len(own), 'agent')}."
        )
    say(f"round {number} of {CONFIRMATION} trains {what}.")
