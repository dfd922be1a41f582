"""Agreement with known proportions, as in Salas et al. 2018."""

import pandas as pd
from anndata import AnnData

from methylod.core.stats.accuracy import point_scores
from methylod.core.stats.agreement import bland_altman, paired_t
from methylod.docstrings import with_shared_parameters
from methylod.io.sheets.sample_sheets import Table
from methylod.options import ALPHA, KEY, check_alpha
from methylod.tl._evaluate import by_type, paired_with_truth


@with_shared_parameters
def agreement(
    estimates: AnnData | Table, *, truth: Table | None = None, alpha: float = ALPHA, key: str = KEY
) -> pd.DataFrame:
    """Measure how estimates agree with known proportions, by Bland-Altman limits and a paired t-test.

    The errors of one sample are not independent, so the test for "all" is only a guide.

    Parameters
    ----------
    estimates, truth
        The estimates and the known proportions, in any form that `ml.tl.evaluate` takes.
    alpha
        The share of errors that the limits leave out.
    key

    Returns
    -------
    pandas.DataFrame
        A row for each `cell_type`, then one for "all". Beside `n`, `rmse`, `bias` and `r2` are `lower_limit`
        and `upper_limit`, which by default lie 1.96 standard deviations of the errors from the bias, and the
        test of the bias, `t` and `p_value`.

    References
    ----------
    Salas et al. 2018, Genome Biology 19:64.
    """
    check_alpha(alpha)
    rows = []
    for name, group in by_type(paired_with_truth(estimates, truth, key)):
        estimate, known = group[["estimate", "truth"]].to_numpy(dtype=float).T
        (lower, upper), (t, p_value) = bland_altman(estimate - known, alpha), paired_t(estimate - known)
        tests = {"lower_limit": lower, "upper_limit": upper, "t": t, "p_value": p_value}
        rows.append({"cell_type": name, **point_scores(estimate, known), **tests})
    return pd.DataFrame(rows)
