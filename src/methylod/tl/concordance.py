"""Agreement with known proportions, and differences between methods or libraries, as in Salas et al. 2018."""

import logging
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.core.stats.accuracy import point_scores
from methylod.core.stats.agreement import bartlett_p, bland_altman, paired_t
from methylod.datamodel.truth import with_cell_types
from methylod.errors import InputError, listed
from methylod.io.sheets.sample_sheets import Table
from methylod.options import ALPHA, KEY, check_alpha
from methylod.tl._evaluate import paired_with_truth

log = logging.getLogger("methylod")


def _by_type(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    if table.empty:
        raise InputError("No sample has both a true proportion and every estimate. Check the samples' names.")
    return [*table.groupby("cell_type", sort=False), ("all", table)]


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
    for name, group in _by_type(paired_with_truth(estimates, truth, key)):
        estimate, known = group[["estimate", "truth"]].to_numpy(dtype=float).T
        (lower, upper), (t, p_value) = bland_altman(estimate - known, alpha), paired_t(estimate - known)
        tests = {"lower_limit": lower, "upper_limit": upper, "t": t, "p_value": p_value}
        rows.append({"cell_type": name, **point_scores(estimate, known), **tests})
    return pd.DataFrame(rows)


def _common_errors(paired: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A column of errors per table, at the samples that all have, under the first one's cell types."""
    types, columns = list(paired[0]["cell_type"].unique()), []
    for table in paired:
        errors = table.eval("error = estimate - truth").pivot(
            index="sample", columns="cell_type", values="error"
        )
        renamed = with_cell_types(errors, types, complete=False).melt(ignore_index=False).reset_index()
        columns.append(renamed.set_index(["cell_type", "sample"])["value"])
    common = pd.concat(columns, axis=1).dropna()
    if len(common) < max(map(len, paired)):
        log.warning("Compared only the %d estimates that every method has.", len(common))
    return common.rename_axis(["cell_type", "sample"])


def compare_methods(
    estimates: Mapping[str, AnnData | Table] | AnnData,
    *,
    truth: Table | None = None,
    key: str | Sequence[str] = KEY,
) -> pd.DataFrame:
    """Tests between each pair of methods or libraries, on their common samples: per type, then for "all".

    The columns after `cell_type`, `first`, `second` and `n` are:

    - `rmse_first`, `rmse_second`
    - `difference`, `t`, `p_value`: the first's estimate minus the second's, and its paired t-test
    - `abs_error_difference`, `abs_error_p`: the same for the absolute errors; negative if the first is closer
    - `bartlett_p`, `bartlett_p_all`: Bartlett's test of equal error variances, for the pair and for all

    Parameters
    ----------
    estimates
        Each method's name and its estimates, in any form that `evaluate` takes. Or one AnnData, whose results
        are listed in `key`.
    """
    keys = [key] if isinstance(key, str) else list(key)
    if isinstance(estimates, Mapping) and len(keys) == 1:
        sources = {str(name): (source, keys[0]) for name, source in estimates.items()}
    else:
        sources = {each: (estimates, each) for each in keys if isinstance(estimates, AnnData)}
    if len(sources) < 2:
        raise InputError(
            f"A comparison needs two or more sets of estimates; got {listed(sources) or 'none'}. Pass "
            "{'cp': first, 'rpc': second}, or one AnnData with key=['cp', 'rpc']."
        )
    table = _common_errors([paired_with_truth(source, truth, stored) for source, stored in sources.values()])
    rows = []
    for name, group in _by_type(table):
        errors = dict(zip(sources, group.to_numpy(dtype=float).T, strict=True))
        overall = bartlett_p(*errors.values())
        for (first, a), (second, b) in combinations(errors.items(), 2):
            (t, p_value), closer = paired_t(a - b), np.abs(a) - np.abs(b)
            rows.append(
                {
                    "cell_type": name, "first": first, "second": second, "n": len(a),
                    "rmse_first": np.sqrt(np.mean(a**2)), "rmse_second": np.sqrt(np.mean(b**2)),
                    "difference": np.mean(a - b), "t": t, "p_value": p_value,
                    "abs_error_difference": closer.mean(), "abs_error_p": paired_t(closer)[1],
                    "bartlett_p": bartlett_p(a, b), "bartlett_p_all": overall,
                }
            )  # fmt: skip
    return pd.DataFrame(rows)
