"""What a memory guard counts, against the peak that the work really allocates."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import study
from study.advice.logs import findings, memory


def counted_and_peak(monkeypatch, module, work):
    counted = []
    monkeypatch.setattr(module, "require_memory", lambda n_bytes, what: counted.append(n_bytes))
    tracemalloc.start()
    try:
        work()
        return max(counted), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def random_log(n_states, n_actions, n_rows):
    rng = np.random.default_rng(0)
    columns = {
        "state": rng.permutation(n_rows) % n_states,
        "action": rng.permutation(n_rows) % n_actions,
        "reward": rng.random(n_rows),
        "next_state": rng.integers(n_states, size=n_rows),
        "terminated": rng.random(n_rows) < 0.1,
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("shape", "steps"),
    [((200, 100, 1000), None), ((100, 50, 1000), 8), ((1000, 1, 3000), 8), ((400, 10, 20_000), 1)],
    ids=["pairs", "steps and pairs", "steps and states", "rows"],
)
def test_the_guard_of_a_log_counts_its_peak(monkeypatch, shape, steps):
    # The fixed part would hide the others in logs this small.
    monkeypatch.setattr("study.advice.logs.shrinkage._MOST_FITTED_CELLS", 1000)
    monkeypatch.setattr(memory, "_BYTES_OF_FIT", memory._BYTES_OF_FIT // 100)
    study.recommend_discount(random_log(300, 2, 1000))  # It imports what the work needs.
    log = random_log(*shape)
    counted, peak = counted_and_peak(
        monkeypatch, findings, lambda: study.recommend_discount(log, steps=steps)
    )
    assert peak <= counted <= 2 * peak


def test_a_log_with_too_many_pairs_is_refused():
    with pytest.raises(study.InputError, match="15,000 states and 1,000 actions is too large"):
        study.recommend_discount(random_log(15_000, 1000, 100_000))


@pytest.mark.parametrize("family", [study.Fixed(3, 3), study.Fixed(50, 3), study.Ring(20)], ids=str)
def test_the_guards_of_a_batch_count_its_peak(monkeypatch, family):
    batch = study.batch
    models = batch.draw(family, 0, range(1000))
    batch.solve(models, 0.5)
    for work in (
        lambda: batch.draw(family, 0, range(1000)),
        lambda: batch.solve(models, np.linspace(0, 0.9, 100)),
    ):
        counted, peak = counted_and_peak(monkeypatch, batch, work)
        assert 0.95 * peak <= counted <= 2 * peak
