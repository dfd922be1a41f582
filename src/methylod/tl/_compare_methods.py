"""Differences between methods or libraries, as in Salas et al. 2018."""

import logging
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.core.stats.agreement import bartlett_p, paired_t
from methylod.datamodel.truth import with_cell_types
from methylod.errors import InputError, listed
from methylod.io.sheets.sample_sheets import Table
from methylod.options import KEY
from methylod.tl._evaluate import by_type, paired_with_truth

log = logging.getLogger("methylod")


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
    """Test each pair of methods or libraries against each other, on the samples that all of them have.

    Parameters
    ----------
    estimates
        Each method's name and its estimates, in any form that `evaluate` takes. Or one AnnData, whose results
        are listed in `key`.
    truth
        The known proportions, samples x cell types; by default `obsm["truth"]`.
    key
        The name of the results in `obsm`, or the names of several in one AnnData.

    Returns
    -------
    pandas.DataFrame
        A row for each pair (`first`, `second`) and `cell_type`, then for "all", with `n` and each one's
        error, `rmse_first` and `rmse_second`. `difference`, `t` and `p_value` are the paired t-test of the
        first's estimate minus the second's. `abs_error_difference` and `abs_error_p` are the same for
        absolute errors, and the difference is negative if the first is closer. `bartlett_p` and
        `bartlett_p_all` test for equal error variances, in the pair and among all methods.

    References
    ----------
    Salas et al. 2018, Genome Biology 19:64.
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
    for name, group in by_type(table):
        errors = dict(zip(sources, group.to_numpy(dtype=float).T, strict=True))
        overall = bartlett_p(*errors.values())
        for (first, a), (second, b) in combinations(errors.items(), 2):
            closer, accuracy = np.abs(a) - np.abs(b), np.sqrt(np.mean([a**2, b**2], axis=1))
            tests = np.mean(a - b), *paired_t(a - b), closer.mean(), paired_t(closer)[1]
            rows.append((name, first, second, len(a), *accuracy, *tests, bartlett_p(a, b), overall))
    columns = ["cell_type", "first", "second", "n", "rmse_first", "rmse_second", "difference", "t", "p_value"]
    columns += ["abs_error_difference", "abs_error_p", "bartlett_p", "bartlett_p_all"]
    return pd.DataFrame(rows, columns=columns)
