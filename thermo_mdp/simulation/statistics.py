"""Errors of a mean over runs, which lie along the first axis."""

import numpy as np

from thermo_solvers.kernels import Floats


def standard_error(samples: Floats) -> Floats:
    """NaN for a single run; 0 if the runs differ only by rounding."""
    count = len(samples)
    with np.errstate(invalid="ignore"):
        squares = ((samples - samples.mean(axis=0)) ** 2).sum(axis=0)
        error = np.sqrt(squares / (count * (count - 1)))
        return np.where(error < 1e-14 * np.abs(samples).max(axis=0), 0.0, error)


def half_width(samples: Floats, level: float) -> Floats:
    """Of Student's t interval."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(max(len(samples) - 1, 1), (1 + level) / 2) * standard_error(samples))
