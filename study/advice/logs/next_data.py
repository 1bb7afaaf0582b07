"""What to log next."""

import numpy as np
from scipy.special import ndtr

from study.advice.logs.findings import Findings
from study.core.arrays import Floats


def value_of_knowing(findings: Findings) -> Floats:
    """`[s, a]`: what a policy could expect to gain if the pair's Q were known exactly.

    With a posterior deviation τ, and a gap g to the best other action, the choice in the state
    gains τ·f(-g / τ) at each visit, where f(z) = zΦ(z) + φ(z). It is the knowledge gradient of
    Frazier, Powell and Dayanik in the limit of many samples.
    """
    whole = findings.choice.whole
    estimate = whole.model
    task = estimate.task
    policy = whole.policies[findings.choice.method]
    fit = whole.posteriors[0]
    ahead = task.ahead(whole.posterior_values(policy))[0]
    Q = fit.posterior(estimate.backup(ahead, task.discount))
    has_choice = task.allowed.sum(axis=1, keepdims=True) > 1
    matters = task.allowed & has_choice & (fit.doubt > 0)
    if not matters.any():
        return np.zeros(Q.shape)
    ranked = np.sort(np.where(task.allowed, Q, Q.min()), axis=1)
    best = ranked[:, -1:]
    best_other = np.where(best == Q, ranked[:, -2:-1], best)
    z = -np.abs(Q - best_other) / np.where(matters, fit.doubt, 1)
    gain = fit.doubt * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
    visits = whole.visits(policy).sum(axis=0)
    return np.where(matters, findings.unit * visits[:, None] * gain, 0)
