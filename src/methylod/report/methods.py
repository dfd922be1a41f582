"""A methods paragraph for a paper, and the works that it cites."""

from collections.abc import Callable

from anndata import AnnData

from methylod import get
from methylod.core.estimators.registry import describe_method
from methylod.datamodel import results
from methylod.datamodel.results import POOR_FIT_RMSE, POOR_FIT_TOTAL, Result
from methylod.fitting.error_model import describe_errors
from methylod.report.attention import library_share

_BELL_GLENN = "Bell-Glenn et al. 2023, Epigenomics, doi:10.2217/epi-2023-0006"
_ZHENG = "Zheng et al. 2018, Epigenomics 10:925"

Cite = Callable[[str], str]


def _estimation(about: results.Record, cite: Cite) -> str:
    parameters, reference = about["parameters"], about["reference"]
    name, source, bounds = describe_method(parameters["method"], parameters["constraint"])
    text = (
        f"Cell-type proportions were estimated from DNA methylation with methylod {about['version']}, by "
        f"{name}{cite(source)}{bounds} against the {reference['name']} reference{cite(reference['citation'])}"
    )
    if finer := about.get("refinements", {}).values():
        names = " and ".join(f"{each['name']}{cite(each['citation'])}" for each in finer)
        text += f", refined hierarchically{cite(_ZHENG)} by {names}"
    return text + "."


def _uncertainty(parameters: results.Parameters, cite: Cite) -> str:
    alpha, beta = 100 * parameters["alpha"], 100 * parameters["beta"]
    limits = (
        f"A cell type was called detected if its estimate exceeded the limit of blank (LoB; {alpha:g}% false "
        f"detections); the limit of detection is the proportion detected {100 - beta:g}% of the time"
        f"{cite(_BELL_GLENN)}."
    )
    return f"{limits} {describe_errors(parameters)}"


def paragraph(adata: AnnData, key: str) -> tuple[str, list[str]]:
    """The text, and its references in the order of their numbers."""
    about, qc, coverage = Result(adata, key).record, get.qc(adata, key=key), get.coverage(adata, key=key)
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
    if list(Result(adata, key).ratios.estimate):
        defined = "; ".join(
            f"{name} = {text}" for name, text in Result(adata, key).definitions("ratios").items()
        )
        sentences.append(
            f"Ratios ({defined}) were given Fieller intervals from the joint error. A numerator or "
            "denominator not above its LoB was counted as no less than half that LoB."
        )
    return " ".join(sentences), cited
