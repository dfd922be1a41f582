"""A methods paragraph for a paper, and the works that it cites."""

from collections.abc import Callable, Mapping
from typing import Any

from anndata import AnnData

from methylod import get
from methylod.datamodel import results
from methylod.report.attention import library_share
from methylod.tl._deconvolve import POOR_FIT_RMSE, POOR_FIT_TOTAL

_HOUSEMAN = "Houseman et al. 2012, BMC Bioinformatics 13:86"
_BELL_GLENN = "Bell-Glenn et al. 2023, Epigenomics, doi:10.2217/epi-2023-0006"
_ZHENG = "Zheng et al. 2018, Epigenomics 10:925"
_ESTIMATORS = {
    "cp": ("constrained projection", _HOUSEMAN),
    "weighted": ("iteratively weighted constrained projection", _HOUSEMAN),
    "rpc": ("robust partial correlations", "Teschendorff et al. 2017, BMC Bioinformatics 18:105"),
    "cbs": ("support vector regression as in CIBERSORT", "Newman et al. 2015, Nature Methods 12:453"),
}
_CONSTRAINTS = {"at-most-one": " and summing to at most 1", "one": " and summing to 1", "none": ""}

Cite = Callable[[str], str]


def _estimation(about: Mapping[str, Any], cite: Cite) -> str:
    parameters, reference = about["parameters"], about["reference"]
    method = parameters["method"]
    name, source = _ESTIMATORS.get(method, (f"a custom estimator ({method})", ""))
    is_projection = method in ("cp", "weighted")
    bounds = (
        f", with proportions non-negative{_CONSTRAINTS[parameters['constraint']]}," if is_projection else ""
    )
    text = (
        f"Cell-type proportions were estimated from DNA methylation with methylod {about['version']}, by "
        f"{name}{cite(source)}{bounds} against the {reference['name']} reference{cite(reference['citation'])}"
    )
    if finer := about.get("refinements", {}).values():
        names = " and ".join(f"{each['name']}{cite(each['citation'])}" for each in finer)
        text += f", refined hierarchically{cite(_ZHENG)} by {names}"
    return text + "."


def _uncertainty(parameters: Mapping[str, Any], cite: Cite) -> str:
    alpha, beta = 100 * parameters["alpha"], 100 * parameters["beta"]
    limits = (
        f"A cell type was called detected if its estimate exceeded the limit of blank (LoB; {alpha:g}% false "
        f"detections); the limit of detection is the proportion detected {100 - beta:g}% of the time"
        f"{cite(_BELL_GLENN)}."
    )
    if parameters["model"] == "calibrated":
        return (
            f"{limits} Limits and {100 - alpha:g}% intervals came from methylod's calibrated error model, "
            "which combines each sample's residuals with the errors expected between donors."
        )
    stated = "".join(
        f", {label} {parameters[name]:,g}"
        for name, label in (("precision", "measurement precision"), ("donor_precision", "donor precision"))
        if name in parameters
    )
    return (
        f"{limits} Limits came from simulated mixtures (Dirichlet concentration "
        f"{parameters['concentration']:g}{stated}) and {100 - alpha:g}% intervals from a bootstrap of the "
        f"reference, with seed {parameters['seed']}."
    )


def paragraph(adata: AnnData, key: str) -> tuple[str, list[str]]:
    """The text, and its references in the order of their numbers."""
    about, qc, coverage = results.record(adata, key), get.qc(adata, key=key), get.coverage(adata, key=key)
    cited: list[str] = []

    def cite(source: str) -> str:
        if source and source not in cited:
            cited.append(source)
        return f" [{cited.index(source) + 1}]" if source else ""

    sentences = [
        _estimation(about, cite),
        f"The data had {library_share(coverage)}; a missing value was dropped for that sample only.",
        f"Estimates were obtained for {qc['total'].notna().sum():,} of {len(qc):,} samples, of which "
        f"{(qc['status'] == results.POOR_FIT).sum() or 'none'} fitted poorly (a root mean squared error "
        f"above {POOR_FIT_RMSE} or above that of a constant, or a total more than {POOR_FIT_TOTAL} from 1).",
        _uncertainty(about["parameters"], cite),
    ]
    if list(results.fetch(adata, key, "ratios")):
        defined = "; ".join(
            f"{name} = {text}" for name, text in results.definitions(adata, key, "ratios").items()
        )
        sentences.append(
            f"Ratios ({defined}) were given Fieller intervals from the joint error. A numerator or "
            "denominator not above its LoB was marked as censored and counted as no less than half that LoB."
        )
    return " ".join(sentences), cited
