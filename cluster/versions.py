"""What is installed here. Driver and workers compare it, so that results are never mixed."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

import study
from study.framework.fingerprint import ROOT, digest, syntax

_SOURCE = "shallowplan source"
_PACKAGES = (
    "numpy",
    "scipy",
    "numba",
    "python-flint",
    "pyarrow",
    "ray",
    "gymnasium",
    "torch",
)


@cache
def package_versions() -> dict[str, str]:
    versions = {"python": ".".join(platform.python_version_tuple()[:2])}
    # The installed metadata of a checkout is stale after `git pull`.
    versions["shallowplan"] = study.__version__
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name).partition("+")[0]
    return versions


@cache
def installation() -> dict[str, str]:
    """The versions, and a hash of our own source that computes results."""
    return package_versions() | {_SOURCE: digest(*_sources())[:12]}


@cache
def recorded_versions() -> dict[str, str]:
    """The same for a manifest, where a comment or the name of a file must not count."""
    return package_versions() | {_SOURCE: _syntax_digest()}


def _syntax_digest() -> str:
    """Parsing all source takes over half a second, so the result is kept beside the bytecode."""
    kept = Path(cache_from_source(__file__)).with_suffix(".syntax")
    with suppress(OSError, ValueError):
        found, source = kept.read_text().split()
        if source == installation()[_SOURCE]:
            return found
    found = digest(*sorted(map(syntax, _sources())))[:12]
    with suppress(OSError):
        kept.write_text(f"{found} {installation()[_SOURCE]}")
    return found


def _sources() -> list[bytes]:
    files = (path for name in ("study", "cluster") for path in (ROOT / name).rglob("*.py"))
    return [path.read_bytes() for path in sorted(files)]


def differences(driver: dict[str, str], needs_torch: bool) -> list[str]:
    here = installation()
    return [
        f"{name} is {here.get(name, 'missing')} there and {version} on the driver"
        for name, version in driver.items()
        if here.get(name) != version and (needs_torch or name != "torch")
    ]
