"""Regression calibration (Carroll et al. 2006, chapter 4) for covariates that were measured with noise."""

import numpy as np

from methylod.core.jit import Floats

# A mix of cell types that is nearly all noise, such as their sum, would be corrected without bound.
LEAST_RELIABILITY = 0.1


def expected_truth(measured: Floats, residuals: Floats, df: int, noise: Floats) -> Floats:
    """Samples x types: the best linear guess at the true fractions, given the measured ones and the design.

    `residuals` are those of `measured` on the design, with `df` degrees of freedom. With their covariance S
    and the `noise` covariance N, a share N / S of them is taken away. Adjusting for the result is the same
    as subtracting N from the normal equations.
    """
    variances, axes = np.linalg.eigh(residuals.T @ residuals / df)
    varies = variances > 1e-12 * variances[-1]
    axes, spread = axes[:, varies], np.sqrt(variances[varies])
    shares, turn = np.linalg.eigh((axes / spread).T @ noise @ (axes / spread))
    shares = shares.clip(0, 1 - LEAST_RELIABILITY)
    return measured - residuals @ (axes / spread @ turn * shares) @ (axes * spread @ turn).T
