"""Putting the report of an EWAS together."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from methylod import __version__, pl
from methylod.core.stats.per_cpg import inflation_factor
from methylod.errors import listed
from methylod.files import PathLike
from methylod.options import HIT_RATE
from methylod.parallel import blocks
from methylod.report.attention import Notice
from methylod.report.figures import svg
from methylod.report.methods import Citations, estimation
from methylod.report.shell import write_page
from methylod.report.tables import NO_VALUE
from methylod.report.wording import out_of
from methylod.tl._ewas import fragile_hits, why_untested
from methylod.tl.ewas_pipeline import Findings
from methylod.tl.ewas_setup import Association

MOST_ROWS = 25
INFLATED = 1.2

_HEADINGS = {
    "group": "Group",
    "cell_type": "Cell type",
    "shrunk_effect": "Shrunk effect",
    "lfsr": "lfsr",
    "n": "Samples",
    "effect": "Effect",
    "se": "SE",
    "p_value": "p",
    "fdr": "FDR",
    "corrected_effect": "Corrected effect",
    "corrected_p_value": "Corrected p",
}


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return NO_VALUE if np.isnan(value) else f"{value:.3g}".replace("-", "\N{MINUS SIGN}")


def _rows(table: pd.DataFrame) -> pd.DataFrame:
    marks = np.where(table.get("in_library", False), " †", "")
    shown = table[[name for name in _HEADINGS if name in table]].astype(object).map(_text)
    return shown.rename(columns=_HEADINGS).set_axis(pd.Index(table["cpg"].astype(object) + marks, name="CpG"))


def _counted(table: pd.DataFrame) -> dict[str, str]:
    return {
        "CpGs tested": f"{table['p_value'].count():,}",
        "Inflation (λ)": f"{inflation_factor(table['p_value'].to_numpy()):.2f}",
        "Hits by FDR": f"{(table['fdr'] <= HIT_RATE).sum():,}",
    } | ({"Hits by lfsr": f"{(table['lfsr'] <= HIT_RATE).sum():,}"} if "lfsr" in table else {})


def _summary(tables: dict[str, pd.DataFrame], heading: str) -> pd.DataFrame:
    return pd.DataFrame(map(_counted, tables.values()), pd.Index(list(tables), name=heading))


def _runs(table: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """A table's groups or cell types, which follow one another. Unlike `groupby`, this copies nothing."""
    return [table.iloc[rows] for rows in blocks(len(table), len(table) // count)]


def _by_type(table: pd.DataFrame) -> dict[str, object]:
    names = table["cell_type"].cat.categories
    types = dict(zip(names, _runs(table, len(names)), strict=True))
    return {
        "summary": _summary(types, "Cell type"),
        "qq": svg(partial(pl.qq, types), "QQ plot of each cell type", 8, 3.6),
    }


def _comparisons(findings: Findings) -> Iterator[dict[str, object]]:
    """The tables and figures of each group against the baseline, or of the numeric variable."""
    count, by_type = findings.study.n_effects, findings.by_type
    for number, title in enumerate(_titles(findings.study)):
        adjusted, unadjusted = (
            _runs(findings.adjusted, count)[number],
            _runs(findings.unadjusted, count)[number],
        )
        both = {"Without the composition": unadjusted, "Adjusted for it": adjusted}
        yield {
            "title": title,
            "summary": _summary(both, "Model"),
            "qq": svg(partial(pl.qq, both), "QQ plot", 8, 3.6),
            "volcano": svg(partial(pl.volcano, adjusted), "Volcano plot", 8, 3.6),
            "types": None if by_type is None else _by_type(_runs(by_type, count)[number]),
        }


def _titles(study: Association) -> list[str]:
    if (groups := study.study.design.groups) is None:
        return [f"Per unit of {study.by}"]
    return [f"{study.by}: {name} against {groups.categories[0]}" for name in study.groups]


def _design(findings: Findings) -> dict[str, str]:
    study, groups = findings.study, findings.study.study.design.groups
    sizes = [] if groups is None else [f"{name}: {n:,}" for name, n in groups.value_counts().items()]
    means = [f"{name} {100 * mean:.1f}%" for name, mean in study.proportions.mean().items()]
    values = "M-values" if findings.m_values else "Betas"
    if findings.m_values and findings.by_type is not None:
        values += ", and betas for the cell types"
    correction = "Corrected for" if study.is_corrected else "Not corrected for"
    return {
        "Samples": out_of(len(study.samples), study.adata.n_obs),
        "Variable": f"{study.by} ({listed(sizes, 30) or 'numeric'})",
        "Covariates": listed(study.covariates, 50) or "None",
        "Mean composition": listed(means, 30) + (" (from your table)" if study.run is None else ""),
        "Values": values,
        "Standard errors": "Robust" if study.robust else "Classical",
        "Error in the proportions": f"{correction}: {study.obstacle}" if study.obstacle else correction,
    }


def _notices(findings: Findings) -> Iterator[Notice]:
    study, table = findings.study, findings.adjusted
    for reason, names in study.study.left_out.items():
        advice = "--keep-flagged keeps them." if reason.startswith("flagged") else ""
        yield Notice(
            False, f"Left out {out_of(len(names), study.adata.n_obs)} {reason}.", advice, listed(names, 200)
        )
    if (inflation := inflation_factor(table["p_value"].to_numpy())) > INFLATED:
        advice = "That may be real, widespread change. First look for a batch or another missing covariate."
        yield Notice(False, f"The p-values are inflated after adjusting (λ = {inflation:.2f}).", advice)
    if (fragile := fragile_hits(table)).any():
        yield Notice(
            True,
            f"{fragile.sum():,} hits may be left-over confounding.",
            "They do not survive a correction for the error in the proportions. hits.csv has "
            "both effects, and --correct applies the correction to every CpG.",
            listed(table["cpg"][fragile]),
        )
    if untested := table["p_value"].isna().sum():
        yield Notice(False, f"{untested:,} of {len(table):,} tests have no p-value.", why_untested(study))
    if findings.by_type is not None and (types := findings.by_type.attrs["left_out"]):
        advice = "They are too rare or too constant for these samples. They are still adjusted for."
        yield Notice(False, "Some cell types were not tested.", advice, listed(types, 30))
    if findings.by_type is not None and not study.robust:
        advice = "They often give false hits by cell type. Use them only to compare with CellDMC."
        yield Notice(True, "The errors are classical.", advice)


def _methods(findings: Findings, cite: Citations) -> Iterator[str]:
    study = findings.study
    if study.run is not None:
        yield estimation(study.run.record, cite)
    yield (
        f"With methylod {__version__}, the {'M-values' if findings.m_values else 'beta values'} of "
        f"{len(findings.adjusted) // study.n_effects:,} CpGs in {len(study.samples):,} samples were "
        f"regressed by least squares on {', '.join([study.by, *study.covariates])} and the proportions of "
        f"{', '.join(study.proportions)}. A sample with a missing value was dropped for that CpG only."
    )
    if left_out := [f"{len(names):,} {reason}" for reason, names in study.study.left_out.items()]:
        yield f"Further samples were left out: {', '.join(left_out)}."
    if study.is_corrected:
        source = cite("Carroll et al. 2006, Measurement Error in Nonlinear Models, 2nd edition")
        yield f"The proportions were corrected for array noise by regression calibration{source}."
    if study.robust:
        source = cite("MacKinnon and White 1985, Journal of Econometrics 29:305")
        yield (
            f"Each p-value is the larger of those from classical and from HC2 sandwich errors{source}, the "
            "latter with small-sample degrees of freedom."
        )
    source = cite("Benjamini and Hochberg 1995, Journal of the Royal Statistical Society B 57:289")
    yield f"CpGs with a false discovery rate{source} of at most {HIT_RATE} were called hits."
    if findings.by_type is not None:
        yield (
            "Effects in each cell type were estimated from the products of its proportion and the variable"
            f"{cite('Zheng et al. 2018, Nature Methods 15:1059')}, and shrunk by empirical Bayes across CpGs "
            f"and types{cite('Urbut et al. 2019, Nature Genetics 51:187')}; those with a local false "
            f"sign rate of at most {HIT_RATE} were called hits."
        )


def write_ewas_report(findings: Findings, path: PathLike) -> None:
    cite, by_type = Citations(), findings.by_type
    write_page(
        "ewas.html",
        path,
        version=__version__,
        study=findings.study,
        notices=list(_notices(findings)),
        design=_design(findings),
        comparisons=list(_comparisons(findings)),
        n_hits=len(findings.hits),
        best=_rows(findings.best(MOST_ROWS)),
        best_by_type=None if by_type is None else _rows(findings.hits_by_type(by_type).head(MOST_ROWS)),
        methods=" ".join(_methods(findings, cite)),
        citations=cite.sources,
    )
