"""Quality control of raw arrays: detection against the negative controls, and identity from SNP probes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from methylod.core.arrays.noob import NORMAL_MAD
from methylod.options import DETECTION_P
from methylod.parallel import blocks

MOST_UNDETECTED = 0.1
FEWEST_BEADS = 3

# Two arrays score 1 for each genotype they share and -4 for each they do not: about the log likelihood
# ratio of one donor (2% of calls differ) to two (60% differ). Unrelated donors reach SAME_DONOR with a
# probability under 1e-11, so 50,000 arrays are expected to give no false pair.
MISMATCH = -4.0
SAME_DONOR, OTHER_DONOR = 28, -10
_GENOTYPE_BETAS = ((0.0, 0.22), (0.33, 0.67), (0.78, 1.0))
_MOST_HETEROZYGOUS = 0.8


def noise(negative_controls: NDArray) -> tuple[float, float]:
    """The median and MAD of one colour's negative controls."""
    median = float(np.median(negative_controls))
    return median, NORMAL_MAD * float(np.median(np.abs(negative_controls - median)))


def detection_p(total: NDArray, mean: float, deviation: float) -> NDArray:
    """The upper normal tail of M + U, given the summed `noise` of the two colours read."""
    return ndtr((mean - total) / deviation)


def undetected(total: NDArray, mean: float, deviation: float) -> NDArray:
    """Where `detection_p` of whole-number totals exceeds DETECTION_P, without computing it."""
    return total < int(np.ceil(mean - deviation * ndtri(DETECTION_P)))


def conversion(converted: NDArray, unconverted: NDArray) -> float:
    """The share of a set of bisulfite controls' signal that comes from converted DNA; NaN without them."""
    if not (converted.size and unconverted.size):
        return np.nan
    return float(converted.mean() / (converted.mean() + unconverted.mean()))


def genotypes(snp_betas: NDArray) -> NDArray:
    """Calls as indicators, arrays x SNPs x 3. A beta between the clusters, or missing, is not called.

    Nor is an array that is heterozygous nearly everywhere: that is pooled DNA, and all pools look alike.
    """
    calls = np.stack([(low <= snp_betas) & (snp_betas <= high) for low, high in _GENOTYPE_BETAS], axis=-1)
    calls[calls[..., 1].sum(axis=1) > _MOST_HETEROZYGOUS * calls.sum(axis=(1, 2))] = False
    return calls


def _scores(calls: NDArray) -> Iterator[tuple[slice, NDArray]]:
    """Each block of arrays, scored against all arrays up to the block's end."""
    own = calls.reshape(len(calls), -1).astype(np.float32)
    worth = np.where(calls, np.float32(1), np.float32(MISMATCH)) * calls.any(axis=2, keepdims=True)
    for block in blocks(len(calls), 256):
        yield block, worth[block].reshape(own[block].shape) @ own[: block.stop].T


def donor_groups(calls: NDArray) -> NDArray:
    """For each array, the position of the first array with the same genotypes (its own if there is none)."""
    first = np.arange(len(calls))
    for block, scores in _scores(calls):
        for row, earliest in enumerate((scores >= SAME_DONOR).argmax(axis=1)):
            if earliest < block.start + row and scores[row, earliest] >= SAME_DONOR:
                first[block.start + row] = first[earliest]
    return first


def conflicts(calls: NDArray) -> NDArray:
    """For each of one donor's arrays, the position of an array whose genotypes differ, or -1."""
    other = np.full(len(calls), -1)
    for block, scores in _scores(calls):
        differs = scores <= OTHER_DONOR
        other[block] = np.where(differs.any(axis=1), differs.argmax(axis=1), -1)
        earlier = np.flatnonzero(differs.any(axis=0))
        other[earlier] = block.start + differs[:, earlier].argmax(axis=0)
    return other
