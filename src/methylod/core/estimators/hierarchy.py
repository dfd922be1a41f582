"""Estimates with their uncertainty, and the hierarchical product of two such fits (Zheng et al. 2018)."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# As in `jit`, which would bring in numba and its 50 MB while the input is still being read.
Floats: TypeAlias = NDArray[np.float64]


class Uncertainty(NamedTuple):
    """Samples x types, and samples x types x types for the joint error."""

    lower: Floats
    upper: Floats
    lob: Floats
    lod: Floats
    covariance: Floats

    @classmethod
    def unknown(cls, n: int, n_types: int) -> "Uncertainty":
        return cls._make([*np.full((4, n, n_types), np.nan), np.full((n, n_types, n_types), np.nan)])

    def fill(self, rows: np.ndarray, **parts: Floats) -> None:
        for name, part in parts.items():
            getattr(self, name)[rows] = part


def _spliced(coarse: Floats, fine: Floats, parent: int) -> Floats:
    return np.concatenate([np.delete(coarse, parent, axis=1), fine], axis=1)


def shares_of(fine: Floats, own: list[int]) -> Floats:
    """How a library divides its parent. One that also fits the coarse types gives its own types' shares."""
    if len(own) == fine.shape[1]:
        return fine
    children = fine[:, own] + 1e-12  # With none of them found, they share alike.
    return children / children.sum(axis=1, keepdims=True)


def share_uncertainty(fine: Floats, error: Uncertainty, own: list[int]) -> Uncertainty:
    """That of `shares_of`, by the delta method. Shares of a total that is lost in its error are unknown."""
    if len(own) == fine.shape[1]:
        return error
    shares, covariance = shares_of(fine, own), error.covariance[:, own][:, :, own]
    total = np.maximum(fine[:, own].sum(axis=1), np.sqrt(covariance.sum(axis=(1, 2)).clip(min=1e-12)))[
        :, None
    ]
    jacobian = (np.eye(len(own)) - shares[:, :, None]) / total[:, :, None]
    of_shares = jacobian @ covariance @ jacobian.mT
    half_widths = np.maximum(error.upper - fine, fine - error.lower)[:, own]
    level = (half_widths / np.sqrt(np.einsum("ikk->ik", covariance).clip(min=1e-12))).max(
        axis=1, keepdims=True
    )
    margin = level * np.sqrt(np.einsum("ikk->ik", of_shares).clip(min=0))
    parts = shares - margin, shares + margin, error.lob[:, own] / total, error.lod[:, own] / total
    return Uncertainty._make([*(part.clip(0, 1) for part in parts), of_shares])


def nested_fractions(coarse: Floats, fine: Floats, parent: int) -> Floats:
    """The other coarse types, then the fine types multiplied by their parent's fraction."""
    nested = _spliced(coarse, coarse[:, [parent]] * fine, parent)
    nested[np.isnan(nested).any(axis=1)] = np.nan
    return nested


def nested_uncertainty(
    coarse: Floats, coarse_error: Uncertainty, fine: Floats, fine_error: Uncertainty, parent: int
) -> Uncertainty:
    """The uncertainty of `nested_fractions`, taking the two fits' errors as independent.

    A fine type is detected only if both it and its parent are.
    """
    share = coarse[:, [parent]]
    lower, upper, lob, lod = (part[:, [parent]] for part in coarse_error[:4])
    product = share * fine
    down = np.hypot(share * (fine - fine_error.lower), fine * (share - lower))
    up = np.hypot(upper * (fine_error.upper - fine), fine * (upper - share))
    products = (
        (product - down).clip(min=0),
        np.minimum(product + up, np.maximum(upper, product)),
        np.maximum(fine_error.lob * np.maximum(share, lob), fine * lob),
        np.maximum(fine_error.lod * np.maximum(share, lod), fine * lod),
    )

    n_coarse, n_fine = coarse.shape[1], fine.shape[1]
    jacobian = np.zeros((len(coarse), n_coarse - 1 + n_fine, n_coarse))
    jacobian[:, :-n_fine] = np.delete(np.eye(n_coarse), parent, axis=0)
    jacobian[:, -n_fine:, parent] = fine
    covariance = np.einsum("iak,ikl,ibl->iab", jacobian, coarse_error.covariance, jacobian)
    second_moment = share[:, 0] ** 2 + coarse_error.covariance[:, parent, parent]
    covariance[:, -n_fine:, -n_fine:] += second_moment[:, None, None] * fine_error.covariance
    parts = [_spliced(whole, part, parent) for whole, part in zip(coarse_error[:4], products, strict=True)]
    return Uncertainty._make([*parts, covariance])
