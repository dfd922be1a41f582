"""A Bayesian regression of errors, a vector of all types, that are seen only through some of their sums.

error_i = B' features_i + shifts_i g + noise_i. Each row of B has a normal prior across the types, and so has
the noise. One factor on all priors and one on all noise are learnt from the marginal likelihood.
"""

from typing import NamedTuple

import numpy as np

from methylod.core.controls.fits import combined
from methylod.core.jit import Floats

# The two factors have log-normal priors about 1. A laboratory's bias is never expected to be smaller than
# the default model's, since that also holds for the types that no control contains.
_PRIOR_FACTORS, _PRIOR_SPREAD = np.geomspace(1, 64, 10)[:, None], 1.0
_NOISE_FACTORS, _NOISE_SPREAD = np.geomspace(0.01, 300, 48)[None, :], 1.2
_SHIFT_SPREAD = 0.35
_ROUNDING = 1e-9


class Design(NamedTuple):
    features: Floats  # Samples x features.
    shifts: Floats  # Samples x types x shifts.


def square_root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(min=0))[..., None, :]


def whitening(covariance: Floats) -> Floats:
    """W with W C W' = I, less a row of zeros for each direction in which C has no variance."""
    values, vectors = np.linalg.eigh(covariance)
    real = values > _ROUNDING * values[..., -1:].clip(min=_ROUNDING)
    return vectors.mT * (real / np.sqrt(np.where(real, values, 1)))[..., None]


def _pairs(features: Floats) -> Floats:
    return (features[:, :, None] * features[:, None, :]).reshape(len(features), -1)


def _normal_equations(design: Design, loadings: Floats, values: Floats) -> tuple[Floats, Floats]:
    """For B by rows and then g, without ever forming the design of all observations."""
    (features, shifts), (n, _, n_types) = design, loadings.shape
    information, scores = loadings.mT @ loadings, np.einsum("imk,im->ik", loadings, values)
    n_features, weighted = features.shape[1], information @ shifts
    main = (_pairs(features).T @ information.reshape(n, -1)).reshape(n_features, n_features, n_types, n_types)
    cross = (features.T @ weighted.reshape(n, -1)).reshape(n_features * n_types, -1)
    square = main.transpose(0, 2, 1, 3).reshape(len(cross), -1)
    gram = np.block([[square, cross], [cross.T, np.einsum("ika,ikb->ab", shifts, weighted)]])
    return gram, np.append(features.T @ scores, np.einsum("ika,ik->a", shifts, scores))


def _factors(spectrum: Floats, along: Floats, squares: float, freedom: int) -> tuple[float, float]:
    """The posterior means of the factors on the prior and on the noise."""
    ratios = (_NOISE_FACTORS / _PRIOR_FACTORS)[..., None]
    unexplained = squares - (along**2 / (spectrum + ratios)).sum(axis=2)
    loss = freedom * np.log(_NOISE_FACTORS) + np.log1p(spectrum / ratios).sum(axis=2)
    loss += unexplained / _NOISE_FACTORS
    loss += (np.log(_PRIOR_FACTORS) / _PRIOR_SPREAD) ** 2 + (np.log(_NOISE_FACTORS) / _NOISE_SPREAD) ** 2
    weights = np.exp((loss.min() - loss) / 2)
    weights /= weights.sum()
    return float((weights * _PRIOR_FACTORS).sum()), float((weights * _NOISE_FACTORS).sum())


class Regression:
    """`priors` is features x types x types. Sample i shows `sums[i] @ error_i`, as `observed[i]`.

    A row of zeros in `sums[i]` is a sum that was not observed.
    """

    def __init__(self, design: Design, priors: Floats, sums: Floats, observed: Floats, noise: Floats) -> None:
        self._design, self._noise = design, sums @ noise @ sums.mT
        self._sums, self._observed, self._white = sums, observed, whitening(self._noise)
        values = np.einsum("iab,ib->ia", self._white, observed)
        gram, moments = _normal_equations(design, self._white @ sums, values)

        n_features, n_types, _ = priors.shape
        size, root = n_features * n_types, _SHIFT_SPREAD * np.eye(len(gram))
        for at, block in zip(range(0, size, n_types), square_root(priors), strict=True):
            root[at : at + n_types, at : at + n_types] = block
        spectrum, axes = np.linalg.eigh(root.T @ gram @ root)
        spectrum, axes = spectrum.clip(min=0), root @ axes
        along, freedom = axes.T @ moments, int(self._white.any(axis=2).sum())
        self.prior_factor, self.noise_factor = _factors(spectrum, along, (values**2).sum(), freedom)

        inverse = axes / (spectrum + self.noise_factor / self.prior_factor)
        coefficients, covariance = inverse @ along, self.noise_factor * inverse @ axes.T
        self._slopes, self._steps = coefficients[:size].reshape(n_features, -1), coefficients[size:]
        main = covariance[:size, :size].reshape(n_features, n_types, n_features, n_types)
        self._main = main.transpose(0, 2, 1, 3).reshape(n_features**2, -1)
        self._cross, self._of_steps = (
            covariance[:size, size:].reshape(n_features, -1),
            covariance[size:, size:],
        )

    def mean(self, design: Design) -> Floats:
        return combined(design.features, self._slopes) + design.shifts @ self._steps

    def covariance(self, design: Design) -> Floats:
        """Of `mean`: the correction's own error, without the sample's noise."""
        (features, shifts), (n, n_types, _) = design, design.shifts.shape
        main = combined(_pairs(features), self._main).reshape(n, n_types, n_types)
        cross = combined(features, self._cross).reshape(shifts.shape) @ shifts.mT
        return main + cross + cross.mT + shifts @ self._of_steps @ shifts.mT

    def left_out(self) -> tuple[Floats, Floats]:
        """Each sample's misses at its sums were it left out of the fit, and their variances."""
        loadings, coloured = self._white @ self._sums, self._noise @ self._white.mT
        leverage = loadings @ self.covariance(self._design) @ loadings.mT / self.noise_factor
        growth = coloured @ np.linalg.inv(np.eye(leverage.shape[1]) - leverage)
        residuals = self._observed - np.einsum("imk,ik->im", self._sums, self.mean(self._design))
        misses = np.einsum("iab,ib->ia", growth @ self._white, residuals)
        return misses, self.noise_factor * np.einsum("iab,iab->ia", growth, coloured)
