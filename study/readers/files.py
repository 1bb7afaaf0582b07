"""Opening users' files, and naming them in messages."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from study.core.errors import InputError
from study.core.wording import plural

# The last two come from a zip file that is encrypted, or that holds nothing.
_UNPACKING_ERRORS = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    RuntimeError,
    IndexError,
)
_ASSUMED_ENCODINGS = ("cp1252", "latin-1")
"""Statistical detectors misjudge short files. Latin-1 takes any byte, so none is lost."""


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Starts every message from inside with the source's name, if it is a path or an id."""
    try:
        yield
    except (InputError, OSError) as error:
        if not isinstance(source, (str, os.PathLike)):
            raise
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{source}: {cause}") from None


def check_size(path: Path, limit_mb: int) -> None:
    if not path.is_file():
        raise InputError("It is a folder." if path.is_dir() else "There is no such file.")
    if (size := path.stat().st_size / 2**20) > limit_mb:
        raise InputError(f"The file has {size:,.0f} MB, and the limit is {limit_mb:,} MB.")


def read_text(path: Path, limit_mb: int, notes: list[str] | None = None) -> str:
    """Unpacked and decoded, with every line ending as a line feed.

    If the encoding had to be assumed, that is added to `notes`.
    """
    # These are slow to import, and most workers read no text.
    from bs4.dammit import UnicodeDammit
    from fsspec.implementations.local import LocalFileSystem

    check_size(path, limit_mb)
    limit = limit_mb * 2**20
    try:
        with LocalFileSystem().open(str(path.absolute()), compression="infer") as file:
            data = file.read(limit + 1)
    except _UNPACKING_ERRORS as error:
        raise InputError(f"It cannot be unpacked: {error}") from None
    if len(data) > limit:
        raise InputError(f"Unpacked, the file is larger than the limit of {limit_mb:,} MB.")
    if not data:
        raise InputError("The file is empty.")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", *_ASSUMED_ENCODINGS])
    if notes is not None and decoded.original_encoding in _ASSUMED_ENCODINGS:
        notes.append(
            "The file is not UTF-8, so it was read as Windows-1252. "
            "If names look wrong, save it as UTF-8."
        )
    text = decoded.unicode_markup or ""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} holds a NUL character. Save the file as plain UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def ignored_note(noun: str, names: list[str]) -> list[str]:
    """The note that names the columns, arrays or sheets that were not read, if there are any."""
    if not names:
        return []
    return [f"Ignored {plural(noun, len(names))}: {', '.join(names)}."]
