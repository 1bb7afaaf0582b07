"""The batched calls give what the plain ones give, and refuse what would corrupt a kernel."""

import numpy as np
import pytest
from hypothesis import given

import study
from study import batch
from tests.support import measured, plain_values, tied_models

FAMILY = study.Fixed(6, 2, 3)
MODELS = batch.draw(FAMILY, 0, range(4))


@given(tied_models())
def test_solving_and_evaluating_equal_the_plain_functions(mdp):
    models = batch.stack([mdp, mdp])
    gammas = [0.9, 0.2, 0.9]
    plans = batch.solve(models, gammas)
    judged = batch.evaluate(models, plans.policies, 0.5)
    for g, gamma in enumerate(gammas):
        assert plans.values[1, :, g] == pytest.approx(study.solve(mdp, gamma).values)
        assert judged[1, :, g] == pytest.approx(plain_values(mdp, plans.policies[1, :, g], 0.5))
    assert batch.blackwell_discounts(models) == pytest.approx(study.blackwell_discount(mdp))


def test_an_abstraction_equals_the_plain_one():
    maps = np.array([study.random_map(mdp, 3, n) for n, mdp in enumerate(MODELS)])
    assert batch.abstract(MODELS, maps).P[2] == pytest.approx(study.abstract(MODELS[2], maps[2]).P)
    assert batch.abstract(MODELS, maps[0]).R[2] == pytest.approx(
        study.abstract(MODELS[2], maps[0]).R
    )


@pytest.mark.parametrize("family", [FAMILY, lambda rng: FAMILY(rng)])
def test_a_users_experiment_can_repeat_the_bounds_study(family):
    ids = range(3, 9)
    models = batch.draw(family, 5, ids)
    policies = batch.solve(batch.estimate(models, 2, 5, ids), 0.7).policies
    losses = batch.solve(models, 0.99).values - batch.evaluate(models, policies, 0.99)
    rows = measured("bounds", family=family, seed=5, n_mdps=9, n_samples=2, gammas=0.7)["bounds"]
    assert losses.max(axis=1).ravel() == pytest.approx(rows.evaluation_loss[3:].values, abs=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: batch.evaluate(MODELS, np.full((4, 6), 3), 0.5), "does not have"),
        (lambda: batch.evaluate(MODELS, np.zeros((3, 6), int), 0.5), "first two axes"),
        (lambda: batch.solve(MODELS, [0.5, 1]), "discount"),
        (lambda: batch.solve([MODELS[0]], 0.5), "Give a stack"),
        (lambda: batch.action_variations([MODELS[0]]), "Give a stack"),
        (lambda: batch.abstract(MODELS, [0, 0, 0, 2, 2, 2]), "each observation"),
        (lambda: batch.stack([MODELS[0], study.Fixed()(0)]), "one shape"),
        (lambda: batch.draw(FAMILY, 0, range(0, 9, 2)), "consecutive"),
        (lambda: batch.draw(FAMILY, 0, range(10**9)), "too large"),
        (lambda: batch.estimate(MODELS, 1, 0, range(2)), "2 ids for 4 models"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(study.InputError, match=message):
        call()
