"""Whole commands, as a user waits for them. The sweeps take turns with those of release 0.1.0."""

import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import ROOT, command, side_by_side

FIRST_RELEASE = "0551e6c"
BRIEF_SECONDS = 2
"""A shorter command has its memory read too few times to show a peak."""


def show(label, *arguments, **variables):
    cost = command(*arguments, **variables)
    line = f"{label}: {cost.seconds:.1f} s"
    if cost.seconds > BRIEF_SECONDS:
        line += f", peaks of {cost.driver_mb:.0f} MB in the driver"
        line += f" and {cost.child_mb:.0f} MB in a worker"
    print(line, flush=True)


def run_anew(name, checkout, *options):
    with TemporaryDirectory() as folder:
        command("run", name, "--out", folder, *options, checkout=checkout)


def beside_the_first_release(folder):
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    subprocess.run(["git", "-C", folder, "checkout", "--quiet", FIRST_RELEASE], check=True)
    for name in ("observability", "bounds"):
        turns = {"now": partial(run_anew, name, ROOT), "then": partial(run_anew, name, folder)}
        for compiling in turns.values():
            compiling("--set", "n_mdps=10")
        times = side_by_side(3, **turns)
        saved = 1 - times["now"] / times["then"]
        print(f"{name}: {times['now']:.1f} s against {times['then']:.1f} s, {saved:.0%} less")


def paper(folder):
    """What `make run` does. The run is kept, since its figures are worth a look."""
    shutil.rmtree(folder, ignore_errors=True)
    show("paper", "run", "paper", "--out", folder)
    reports = sorted(folder.glob("*/report.html"), key=lambda path: path.stat().st_mtime)
    started = (folder / "manifest.json").stat().st_mtime
    for report in reports:
        print(f"  {report.parent.name}: reported after {report.stat().st_mtime - started:.0f} s")


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        beside_the_first_release(folder / "release")
        out = folder / "run"
        as_after_an_install = {"NUMBA_CACHE_DIR": str(folder / "empty")}
        show("compiling", "run", "observability", "--out", out, **as_after_an_install)
        show("--help", "--help")
        show("list", "list")
        show("status", "status", out)
        show("diagnose FrozenLake 4x4", "diagnose", "gym:FrozenLake-v1")
    paper(ROOT / "runs/bench-paper")


if __name__ == "__main__":
    main()
