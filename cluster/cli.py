"""The `shallowplan` command. Each command imports what it needs, so the short ones are quick."""

import gc
import json
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

from cluster.terminal import safe_output, stopping_on_signals
from study.core.errors import InputError, NotCertified, RunError
from study.experiments.catalog import PAPER, PAPER_SUMMARY, STUDIES

if TYPE_CHECKING:
    from cluster.job import Job
    from study.runs.store import Store

_OBJECTS_PER_COLLECTION = 100_000
"""At Python's default of 700, collecting garbage takes a sixth of the imports and the figures."""

app = App(
    name="shallowplan",
    help="How far ahead should an agent plan with little data or a partial view of the state?",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_value",
)


@app.command
def run(
    study: str,
    /,
    *,
    out: str | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    vary: list[str] | None = None,
    address: str | None = None,
    workers: int | None = None,
    no_report: bool = False,
) -> None:
    """Run a study, or resume it, and write its report.

    Args:
        study: A name from `shallowplan list`, a TOML file, or FILE.py:NAME.
        out: A folder or an s3:// URI. runs/STUDY by default.
        settings: KEY=VALUE, where VALUE is TOML or a bare word. Repeat it for each setting.
        vary: KEY=[VALUE,...]. Every combination of the varied settings is run.
        address: A Ray cluster to join, as HOST:PORT or auto. Else RAY_ADDRESS, else a local Ray.
        workers: The number of workers of the local Ray. One a usable core by default.
        no_report: Write the tables only.
    """
    from cluster.request import parse_settings, prepare
    from cluster.runner import execute

    axes = parse_settings(vary or [], "--vary")
    request = prepare(study, out, parse_settings(settings or []), axes)

    def publish(job: "Job") -> None:
        from analysis.publish import write_index

        _publish(job.store, job.experiment.report)
        if request.is_collection:
            print(f"Index: {write_index(request.out)}", flush=True)

    def name_tables(job: "Job") -> None:
        print(f"Tables: {job.store}", flush=True)

    # Other commands hold no Ray and no lock, so a signal may end them on the spot.
    with stopping_on_signals():
        if no_report:
            execute(request, address, workers, name_tables)
        else:
            execute(request, address, workers, publish, lambda: import_module("analysis.publish"))


@app.command
def tune(
    env: str,
    /,
    *,
    out: str | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    address: str | None = None,
    workers: int | None = None,
) -> None:
    """Find the discount, lambda and memory to train PPO with in your simulator, or resume that.

    Args:
        env: A Gymnasium id, or FILE.py:NAME of a function that makes the environment.
        out: A folder or an s3:// URI. runs/tune by default.
        settings: KEY=VALUE, such as budget=20000000 steps. Repeat it for each setting.
        address: A Ray cluster to join, as HOST:PORT or auto. Else RAY_ADDRESS, else a local Ray.
        workers: The number of workers of the local Ray. One a usable core by default.
    """
    from cluster.request import parse_settings
    from cluster.tuning import run_search

    with stopping_on_signals():
        folder = run_search(env, out, parse_settings(settings or []), address, workers)

    from analysis.reports.tune import page
    from analysis.run import Run

    run = Run.open(folder)
    answer = page(run)
    print(answer.decision, *answer.summary[:1], sep="\n", flush=True)
    _publish(run.store, None)
    print(f"Settings: {run.store}/best.json", flush=True)


@app.command(name="list")
def list_studies() -> None:
    """List the built-in studies."""
    for name, entry in STUDIES.items():
        print(f"{name:<19}{entry.question}")
    print(f"{PAPER:<19}{PAPER_SUMMARY}")


@app.command
def status(folder: str, /) -> None:
    """Say how far a run has got, and name any damaged file."""
    from study.framework.axes import describe
    from study.runs.manifest import Manifest
    from study.runs.parts import scan
    from study.runs.store import Store

    root = Store.at(folder)
    for store in [root / name for name in Manifest.read(root).studies] or [root]:
        progress = scan(store, Manifest.read(store))
        cells = progress.by_cell()
        print(progress)
        for name, cell in progress.manifest.cells.items():
            print(f"  {describe(cell.labels)}: {cells[name].state}")
        for name in progress.damaged:
            print(f"Damaged: {store}/{name}. Repeat the run's command to mend it.")


@app.command
def report(folder: str, /, *, code: Annotated[str | None, Parameter(name="--with")] = None) -> None:
    """Rebuild a run's figures and report from its tables.

    Args:
        folder: A run's folder or URI.
        code: FILE.py:NAME of your own report, or of the experiment that has one. Without it no
            code of yours is loaded, and a report that your code drew is kept as it is.
    """
    from study.framework.extensions import resolve

    if code and ":" not in code:
        raise InputError(f"--with takes FILE.py:NAME or MODULE:NAME, not {code!r}.")
    _publish(folder, resolve(code, "report", {}).target if code else None)


def _publish(folder: "str | Store", own_report: Any) -> None:
    from analysis.publish import write_report
    from study.framework.extensions import users_traceback

    try:
        place = write_report(folder, own_report)
    except Exception as error:
        if own_report is None or isinstance(error, InputError):
            raise
        raise RunError(f"Your report failed:\n{users_traceback(error)}") from error
    print(f"Report: {place}", flush=True)


@app.command
def diagnose(
    model: str,
    /,
    *,
    discount: float | None = None,
    average: bool = False,
    steps: int | None = None,
    tolerance: float | None = None,
    epsilon: float | None = None,
    delta: float = 0.05,
    history: int | None = None,
    observe_start: bool = False,
    observe_rewards: bool = False,
    effort: float = 25,
    seed: int = 0,
    axes: Literal["state-first", "pymdptoolbox", "action-last"] | None = None,
    column: Annotated[list[str] | None, Parameter(negative=())] = None,
    index: int | None = None,
    out: str | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Say how far ahead to plan in a model, and how much data it needs.

    Args:
        model: A .csv, .xlsx, .parquet, .arrow, .npz, .pomdp or .mdp file, or gym:ID.
        discount: The objective, and 1 for the total until the end. Else the file's own, else 0.99.
        average: In place of a discount, judge by the average reward per step.
        steps: In place of a discount, judge by the total reward in this many steps.
        tolerance: The acceptable loss at the start. By default 1% of what is at stake.
        epsilon: The loss in any state that samples must ensure. By default 5% of V*'s spread.
        delta: The acceptable probability of losing more than epsilon.
        history: For a POMDP, the most observations to remember. By default, as many as pay.
        observe_start: For a POMDP, the agent gets an observation before its first action.
        observe_rewards: For a POMDP, the agent sees and remembers its rewards.
        effort: The most work for the whole answer, in units of about a second.
        seed: For the simulated samples.
        axes: The axis order of an array file.
        column: OURS=THEIRS, for a column or array with another name. Repeat it as needed.
        index: Which model, from 0, if the file holds several.
        out: A folder for a report, and for the policy as CSV.
        as_json: Print only JSON.
    """
    from cluster.progress import show_status
    from study.advice.models.decision import describe_decision
    from study.advice.models.diagnosis import Diagnosing
    from study.advice.models.question import Question
    from study.advice.models.wording import describe_details
    from study.readers.sources import read_model

    question = Question(
        discount,
        average,
        steps,
        tolerance,
        epsilon,
        delta,
        history,
        effort,
        seed,
        observe_start,
        observe_rewards,
    )
    with show_status("Reading the model") as show:
        problem = read_model(model, axes, index, column)
        if out:
            from analysis.reports.diagnosis import prepare_folder, write_diagnosis

            folder = prepare_folder(out, problem)
        show("Solving the model")
        work = Diagnosing(problem, question)
        for subject in work.parts():
            show(f"Working on {subject}")
    answer = work.answer
    decision = " ".join(describe_decision(answer))
    details = list(describe_details(answer))
    if as_json:
        print(json.dumps(answer.to_json(), indent=1, allow_nan=False), flush=True)
    else:
        print(decision, "", *details, sep="\n", flush=True)
    if out:
        place = write_diagnosis(folder, model, answer, decision, details)
        print(f"Report: {place}", file=sys.stderr if as_json else sys.stdout)


@app.command
def recommend(
    log: str,
    /,
    *,
    discount: float | None = None,
    average: bool = False,
    steps: int | None = None,
    column: list[str] | None = None,
    bins: list[str] | None = None,
    rewards: str | None = None,
    allowed: str | None = None,
    seed: int = 0,
    out: str | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Find a policy in a log, and say whether it beats the current one.

    Args:
        log: A table with a state, an action and a reward in each row; an .npz; or a Minari folder.
        discount: The objective. 0.99 by default, and 1 for the total reward until the end.
        average: In place of a discount, judge by the average reward per step.
        steps: In place of a discount, judge by the total reward in this many steps.
        column: OURS=THEIRS, for a column with another name. Repeat it as needed.
        bins: COUNT, COLUMN=COUNT or COLUMN=EDGE,EDGE, for continuous columns.
        rewards: A table of known rewards, by state and action.
        allowed: A table of the actions that each state allows.
        seed: For dealing episodes into folds.
        out: A folder for a report, and for the policy as CSV.
        as_json: Print only JSON.
    """
    from cluster.progress import show_if_slow
    from study.advice.logs.question import Question
    from study.advice.logs.recommend import recommend as recommend_from
    from study.advice.logs.wording import describe_recommendation
    from study.planning.objective import Objective

    objective = Objective.of(discount, average, steps)
    with show_if_slow("recommend", f"reading {log}", "fits") as progress:
        question = Question.read(log, objective, column, bins, rewards, allowed)
        if out:
            from analysis.reports.recommendation import prepare_folder, write_recommendation

            folder = prepare_folder(out, question.log)
        found = recommend_from(question, seed, progress)
    paragraphs = describe_recommendation(found)
    print(json.dumps(found.to_json(), indent=1) if as_json else "\n".join(paragraphs))
    if out:
        place = write_recommendation(folder, log, found, paragraphs)
        print(f"Report: {place}", file=sys.stderr if as_json else sys.stdout)


def _complain(error: object) -> None:
    """Messages quote users' files, whose control characters must not reach the terminal."""
    text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(error))
    print(f"Error: {text}", file=sys.stderr)


def launch() -> int:
    """`main` as a process of its own."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    code = main()
    gc.freeze()  # Python would collect several times more as it exits.
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Bad input exits 2, a run that stopped exits 1, Ctrl-C exits 130 and SIGTERM 143."""
    with safe_output() as stdout:
        code = _dispatch(arguments)
        stdout.flush()
        if stdout.failure:
            _complain(f"Cannot write the output: {stdout.failure.strerror}.")
            return code or 1
        return code


def _dispatch(arguments: Sequence[str] | None) -> int:
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
    except (InputError, CycloptsError) as error:
        _complain(error)
        return 2
    except NotCertified as error:
        _complain(error)
        return 1
    except RunError as error:
        _complain(f"{error}\nFinished units are kept.")
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Repeat the command to continue.", file=sys.stderr)
        return 130
    return 0
