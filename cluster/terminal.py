"""What surrounds a command: output that may be closed or narrow, and signals that end it."""

import codecs
import os
import signal
import sys
import threading
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_SYMBOLS = {
    "−": "-",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "≠": "!=",
    "→": "->",
    "∞": "inf",
    "λ": "lambda",
}
_TIDYING_SECONDS = 5
"""Well within the 30 seconds that Slurm and Kubernetes allow between SIGTERM and SIGKILL."""
_REPEAT_SECONDS = 0.05
_received: list[int] = []
_unwinding = threading.Event()
_announced = threading.Event()


def _spelled(character: str) -> str:
    name = unicodedata.name(character, "")
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if name.startswith("GREEK SMALL LETTER") and len(name.split()) == 4:
        return name.split()[-1].lower()
    return character.encode("ascii", "backslashreplace").decode()


def _spell_out(error: Any) -> tuple[str, int]:
    return "".join(map(_spelled, error.object[error.start : error.end])), error.end


codecs.register_error("shallowplan.spell_out", _spell_out)


class Output:
    """A standard stream that never stops a command, which may still have files to write.

    Characters outside its encoding are spelled out. Once a write fails, the rest is dropped, and
    `failure` holds the error unless the reader simply left, as `head` does.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        with self._dropping_on_failure():
            self._stream.write(text.encode(encoding, "shallowplan.spell_out").decode(encoding))
        return len(text)

    def flush(self) -> None:
        with self._dropping_on_failure():
            self._stream.flush()

    @contextmanager
    def _dropping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                self.failure = error
            # Python flushes the stream once more as it exits.
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def safe_output() -> Iterator[Output]:
    """Both standard streams are `Output`s inside the block. Gives standard output."""
    with ExitStack() as stack:
        # A stream that was closed before the command began is None.
        nowhere = stack.enter_context(open(os.devnull, "w"))  # noqa: PTH123
        stdout: Any = Output(sys.stdout or nowhere)
        stderr: Any = Output(sys.stderr or nowhere)
        stack.enter_context(redirect_stdout(stdout))
        stack.enter_context(redirect_stderr(stderr))
        yield stdout


def is_stopping() -> bool:
    """Whether a signal came, so that the process ends as it leaves `stopping_on_signals`."""
    return bool(_received)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP leave the block as Ctrl-C would, to free its locks, and end the process.

    A scheduler signals Ray's processes too, so tidying can fail or hang. The signal is then still
    the cause to report, and the process ends all the same, which a run survives.
    """
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    # `nohup` has set a handler that must stay.
    taken = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _interrupt)
    try:
        with _deadline_after(taken), _repeating_lost_signals():
            yield
    finally:
        if is_stopping():
            _end_process(_received[0])
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _interrupt(number: int, frame: Any) -> None:
    _received.append(number)
    if not _unwinding.is_set():  # `timeout` signals the command, and then its whole group.
        _unwinding.set()
        raise KeyboardInterrupt


@contextmanager
def _repeating_lost_signals() -> Iterator[None]:
    """In a finalizer, or in a hook of `fork`, Python prints an interrupt and then goes on."""
    usual = sys.unraisablehook

    def repeat(ignored: Any) -> None:
        if not isinstance(ignored.exc_value, KeyboardInterrupt):
            usual(ignored)
            return
        number = _received[0] if is_stopping() else signal.SIGINT
        _unwinding.clear()
        # Sent from here, it would be raised in this hook, and lost again.
        threading.Timer(_REPEAT_SECONDS, os.kill, (os.getpid(), number)).start()

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextmanager
def _deadline_after(numbers: Sequence[int]) -> Iterator[None]:
    """A thread hears the signal too, since no handler runs while a call waits for a dead Ray."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def listen() -> None:
        while heard := os.read(reader, 1):
            if heard[0] in numbers:
                _announce(heard[0])
                time.sleep(_TIDYING_SECONDS)
                _end_process(heard[0])
        os.close(reader)

    threading.Thread(target=listen, daemon=True).start()
    previous = signal.set_wakeup_fd(writer)
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        os.close(writer)


def _end_process(number: int) -> None:
    """Skips the exit handlers, in which Ray would wait for processes that may be gone."""
    try:
        _announced.wait(_TIDYING_SECONDS)
        sys.stdout.flush()
    finally:
        os._exit(128 + number)


def _announce(number: int) -> None:
    """Before tidying, since Ray's native code exits 1 if it finds its object store gone."""
    message = f"\nStopped by {signal.Signals(number).name}. Repeat the command to continue."
    print(message, file=sys.stderr, flush=True)
    _announced.set()
