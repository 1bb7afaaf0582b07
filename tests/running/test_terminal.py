"""Output that is closed, full, or cannot hold every character."""

import io
import os
import signal
import subprocess
import sys

import pytest

from cluster.cli import main
from tests.support import COMMAND, DATA, EXAMPLES

DIAGNOSE = ["diagnose", str(EXAMPLES / "machine.csv"), "--effort", "1"]


def into_a_closed_pipe(*arguments, both=False):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        return subprocess.run(
            [*COMMAND, *map(str, arguments)], stdout=pipe, stderr=pipe if both else subprocess.PIPE
        )


@pytest.mark.parametrize(
    "arguments", [["--help"], ["list"], ["status", DATA / "runs/format-1/ppo"]]
)
def test_a_reader_that_left_is_no_error(arguments):
    done = into_a_closed_pipe(*arguments)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_command_whose_reader_left_still_writes_its_files(tmp_path):
    assert into_a_closed_pipe(*DIAGNOSE, "--out", tmp_path, both=True).returncode == 0
    assert (tmp_path / "report.html").exists()


def test_a_refusal_keeps_its_exit_code_with_nobody_to_read_it():
    assert into_a_closed_pipe("run", "nothing", both=True).returncode == 2


def test_output_lost_to_a_full_disk_is_an_error():
    command = ["bash", "-c", '"$@" > /dev/full', "_", *COMMAND, "list"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "Error: Cannot write the output: No space left on device.\n"


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [("cp1252", "gamma-é\\u72b6"), ("ascii", "gamma-\\xe9\\u72b6"), ("utf-8", "γ−é状")],
)
def test_characters_outside_the_encoding_are_spelled_out(tmp_path, monkeypatch, encoding, shown):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    assert main([*DIAGNOSE, "--out", str(tmp_path / "γ−é状")]) == 0
    assert main(["--help"]) == 0
    assert shown in sys.stdout.buffer.getvalue().decode(encoding)


DEAF = """
import os, signal, time
from cluster import terminal
terminal._TIDYING_SECONDS = 0.1
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
with terminal.stopping_on_signals():
    # As in a call to a dead Ray, the main thread notices nothing.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGHUP])
    print(flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_command_that_is_stuck_in_a_native_call(number):
    command = [sys.executable, "-c", DEAF]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as stuck:
        stuck.stdout.readline()
        stuck.send_signal(number)
        assert stuck.wait(30) == 128 + number
        assert f"Stopped by {number.name}" in stuck.stderr.read().decode()


SWALLOWING = """
import os, signal, sys, time, weakref
from cluster import terminal
terminal._TIDYING_SECONDS = 60
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
def arrive():
    signal.raise_signal(signal.Signals[sys.argv[1]])
try:
    with terminal.stopping_on_signals():
        try:
            {trigger}
            time.sleep(20)
        except KeyboardInterrupt:
            print("tidied")
            raise
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    "trigger",
    [
        "weakref.finalize(set(), arrive)",
        "os.register_at_fork(before=arrive); os.fork() or os._exit(0)",
    ],
    ids=["finalizer", "fork"],
)
def test_a_signal_is_not_lost_where_python_ignores_exceptions(number, trigger):
    command = [sys.executable, "-c", SWALLOWING.format(trigger=trigger), number.name]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (128 + number, "tidied\n")
    assert "Traceback" not in ended.stderr
