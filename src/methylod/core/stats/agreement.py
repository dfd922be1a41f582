"""Agreement between paired measurements. Each statistic is NaN where the values do not vary."""

import numpy as np
from scipy import stats

from methylod.core.jit import Floats


def _varies(values: Floats) -> bool:
    return len(values) > 1 and bool(np.ptp(values) > 1e-12)


def bland_altman(differences: Floats, alpha: float) -> tuple[float, float]:
    """The limits of agreement (Bland and Altman 1986): the mean -/+ z standard deviations."""
    reach = stats.norm.isf(alpha / 2) * differences.std(ddof=1) if len(differences) > 1 else np.nan
    return differences.mean() - reach, differences.mean() + reach


def paired_t(differences: Floats) -> tuple[float, float]:
    """t and its two-sided p-value."""
    return tuple(stats.ttest_1samp(differences, 0)) if _varies(differences) else (np.nan, np.nan)


def bartlett_p(*groups: Floats) -> float:
    """The p-value of Bartlett's test that the groups have equal variances."""
    return stats.bartlett(*groups).pvalue if all(map(_varies, groups)) else np.nan
