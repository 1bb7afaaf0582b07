"""How a driver groups units into tasks, and writes their files."""

import pyarrow as pa
import pytest

import study
from cluster.batching import Batching
from study.runs.hold import hold
from study.runs.store import Store
from study.runs.writer import writer_of

PARTS = {"rows": pa.py_buffer(b"data")}


@pytest.mark.parametrize(
    ("seconds", "n_bytes", "expected"), [(0.01, 0, 16), (0.25, 0, 4), (30, 0, 1), (0.01, 2**23, 2)]
)
def test_only_quick_and_small_units_share_a_task(seconds, n_bytes, expected):
    batching = Batching(study.blocks(1000, 1, "quick-") + study.blocks(1000, 1, "other-"))
    assert batching.next_task(range(2000), window=4) == range(1)
    batching.observe(range(2), 2 * seconds, 2 * n_bytes)
    assert len(batching.next_task(range(2, 2000), window=4)) == expected
    assert batching.next_task(range(999, 2000), window=4) == range(999, 1000)
    assert batching.next_task(range(990, 1000), window=4) == range(990, 991)


def test_units_that_were_added_are_written_despite_an_interrupt(tmp_path):
    with (
        pytest.raises(KeyboardInterrupt),
        hold(Store.at(tmp_path), "any") as held,
        writer_of(held) as writer,
    ):
        for unit in range(50):
            writer.add(str(unit), PARTS)
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in (tmp_path / "rows").iterdir()] == [b"data"] * 50


def test_a_failure_of_the_last_write_is_raised(tmp_path):
    with hold(Store.at(tmp_path), "any") as held:
        (tmp_path / "rows").touch()
        with pytest.raises(study.RunError, match="Cannot write to"), writer_of(held) as writer:
            writer.add("last", PARTS)
