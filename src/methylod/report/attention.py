"""What a reader should know before using the results, gravest first."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from anndata import AnnData

from methylod import get
from methylod.datamodel import results
from methylod.datamodel.results import POOR_FIT_RMSE, Result
from methylod.errors import listed

LOW_COVERAGE = 0.8
MOSTLY = 0.5

_ADVICE = {
    results.TOO_FEW_CPGS: "Too few of the library's CpGs have values. Use the data before probe filtering.",
    results.NO_FIT: "The method found no solution, or the CpGs with values cannot tell the types apart.",
    results.POOR_FIT: (
        f"The fit error is above {POOR_FIT_RMSE} or above that of a constant, or the total is far from 100%. "
        "That suggests another tissue, other preprocessing, a bad array or values that are not betas. These "
        "samples keep their estimates."
    ),
}


class Notice(NamedTuple):
    is_grave: bool
    headline: str
    advice: str
    examples: str


def reader_warnings(qc: pd.DataFrame) -> pd.Series:
    """Each sample's warnings from its reader, as "kind: detail; kind: detail", or an empty text."""
    return qc.get("warning", pd.Series("", qc.index)).astype(object).fillna("").astype(str)


def _by_kind(messages: pd.Series) -> Iterator[tuple[str, int, str]]:
    """Of samples' "kind: detail" messages: each kind, how many samples have it, and the first few."""
    found: dict[str, dict[str, str]] = {}
    for sample, message in messages.items():
        kind, _, detail = message.partition(": ")
        found.setdefault(kind, {})[sample] = f"{sample} ({detail})" if detail else sample
    for kind, samples in found.items():
        yield kind, len(samples), listed(samples.values(), 6)


def _of_samples(qc: pd.DataFrame, n_library: int) -> Iterator[Notice]:
    status, failed, of_all = qc["status"].astype(str), qc["total"].isna(), f"of {len(qc):,} samples"
    for kind, n, examples in _by_kind(status[failed]):
        yield Notice(True, f"No estimates for {n:,} {of_all}: {kind}.", _ADVICE.get(kind, ""), examples)
    warnings = reader_warnings(qc)
    for kind, n, examples in _by_kind(warnings[warnings != ""].str.split("; ").explode()):
        yield Notice(True, f"Array warning for {n:,} {of_all}: {kind}.", "", examples)
    for kind, n, examples in _by_kind(status[~failed & (status != results.OK)]):
        yield Notice(True, f"Check {n:,} {of_all}: {kind}.", _ADVICE.get(kind, ""), examples)
    if len(sparse := qc["n_cpgs"][~failed & (qc["n_cpgs"] < LOW_COVERAGE * n_library)].sort_values()):
        yield Notice(
            False,
            f"Many missing values in {len(sparse):,} {of_all}.",
            f"They have under {LOW_COVERAGE:.0%} of the {n_library:,} library CpGs in these data.",
            listed((f"{name} ({n:,} CpGs)" for name, n in sparse.items()), 6),
        )


def library_share(coverage: pd.DataFrame) -> str:
    return f"{coverage['found'].sum():,} of the {coverage['markers'].sum():,} library CpGs"


def _shares(shares: pd.Series) -> str:
    return listed((f"{name} ({share:.1%})" for name, share in shares.items()), 30)


def notices(adata: AnnData, key: str) -> list[Notice]:
    qc, coverage = get.qc(adata, key=key), get.coverage(adata, key=key)
    # Refinements follow the main reference's types, and `n_cpgs` counts the main library alone.
    n_library = (
        int(qc["n_cpgs"].max())
        if Result(adata, key).record.get("refinements", {})
        else int(coverage["found"].sum())
    )
    found, fitted = list(_of_samples(qc, n_library)), qc["total"].notna().to_numpy()
    if len(thin := coverage[coverage["found"] < LOW_COVERAGE * coverage["markers"]]):
        found.append(
            Notice(
                False,
                f"Low coverage: {library_share(coverage)} were found.",
                "Use the data before probe filtering, or a reference made for this array.",
                listed(
                    (f"{row.cell_type} ({row.found} of {row.markers} markers)" for row in thin.itertuples()),
                    30,
                ),
            )
        )
    detected = Result(adata, key).estimates.detected[fitted].mean()
    if len(rare := detected[detected < MOSTLY].sort_values()):
        advice = (
            "Most of their estimates cannot be told from zero, which does not mean that the cells are "
            "absent. Prefer a lineage sum, or merge them with a relative."
        )
        found.append(
            Notice(False, "Cell types detected in under half of the samples.", advice, _shares(rare))
        )
    censored = Result(adata, key).ratios.censored[fitted].mean()
    if len(blurred := censored[censored > MOSTLY]):
        advice = "One side is usually below its limit, so these ratios partly reflect the limits."
        found.append(Notice(False, "Ratios censored in over half of the samples.", advice, _shares(blurred)))
    return found
