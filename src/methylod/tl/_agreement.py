"""Agreement with known proportions, as in Salas et al. 2018."""

import pandas as pd
from anndata import AnnData

from methylod.core.stats.accuracy import point_scores
from methylod.core.stats.agreement import bland_altman, paired_t
from methylod.io.sheets.sample_sheets import Table
from methylod.options import ALPHA, KEY, check_alpha
from methylod.tl._evaluate import by_type, paired_with_truth


def agreement(
    estimates: AnnData | Table, *, truth: Table | None = None, alpha: float = ALPHA, key: str = KEY
) -> pd.DataFrame:
    """How estimates agree with the truth: per cell type, then for "all".

    Beside `n`, `rmse`, `bias` and `r2` are the Bland-Altman limits, `lower_limit` and `upper_limit` = bias
    -/+ 1.96 SD of the errors at `alpha` = 0.05, and the paired t-test of the bias (`t`, `p_value`). The
    errors of one sample are not independent, so the test for "all" is only a guide.

    `estimates` and `truth` are as for `evaluate`.
    """
    check_alpha(alpha)
    rows = []
    for name, group in by_type(paired_with_truth(estimates, truth, key)):
        estimate, known = group[["estimate", "truth"]].to_numpy(dtype=float).T
        (lower, upper), (t, p_value) = bland_altman(estimate - known, alpha), paired_t(estimate - known)
        tests = {"lower_limit": lower, "upper_limit": upper, "t": t, "p_value": p_value}
        rows.append({"cell_type": name, **point_scores(estimate, known), **tests})
    return pd.DataFrame(rows)
