"""The step of a descent: the least of a convex quadratic, under linear constraints."""

import numpy as np


def constrained_step(
    hessian: np.ndarray, gradient: np.ndarray, normals: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The step that is best by the `gradient` and `hessian` with `normals @ step <= limits`, and its multipliers.

    It is None if there is no such step. This is Lawson and Hanson's (1974) reduction to non-negative least squares.
    """
    free, multipliers = -np.linalg.solve(hessian, gradient), np.zeros(len(limits))
    if (normals @ free <= limits).all():
        return free, multipliers
    from scipy.optimize import nnls  # Late, since it takes a while to load.

    # In these coordinates the step is the nearest point to the free one.
    factor = np.linalg.cholesky(hessian)
    rows = np.linalg.solve(factor, normals.T)
    lengths = np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    excess = (normals @ free - limits) / lengths
    near = np.flatnonzero(excess > -1e8 * excess.max())
    system = np.vstack([-rows[:, near] / lengths[near], excess[near] / excess.max()])
    try:
        weights, residual = nnls(system, np.eye(len(system))[-1])
    except RuntimeError:
        return None
    if residual < 1e-7:
        return None
    # That has found which constraints bind. Meeting them to the last digit takes a solution of their own.
    active = near[weights > 0]
    scales = np.sqrt(hessian.diagonal())
    norms = np.linalg.norm(normals[active] / scales, axis=1)
    binding = normals[active] / scales / norms[:, None]
    matrix = np.block([[hessian / scales / scales[:, None], binding.T], [binding, np.zeros((len(active),) * 2)]])
    step, pulls = np.split(np.linalg.solve(matrix, np.append(-gradient / scales, limits[active] / norms)), [len(free)])
    multipliers[active] = np.maximum(pulls / norms, 0)
    return step / scales, multipliers
