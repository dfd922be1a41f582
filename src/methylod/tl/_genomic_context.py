"""Where a library's CpGs lie in the genome."""

import logging
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import fisher_exact

from methylod.datamodel.reference import Reference
from methylod.errors import InputError, listed
from methylod.files import PathLike
from methylod.io.idat.manifest_csv import ANNOTATIONS
from methylod.io.idat.manifests import load_manifest

log = logging.getLogger("methylod")

_BLANK = r"^\s*(false|0)?\s*$"
_UNSTATED, _NO_REGION = "unstated", "In a gene, region not stated"
# Per manifest column: its category, and each feature's pattern. EPICv2 writes 5UTR, exon_1, exon_2 and so on.
_FEATURES = {
    "island": (
        "CpG island",
        {"Island": "island", "Shore": "shore", "Shelf": "shelf", "Open sea": f"{_BLANK}|open.?sea"},
    ),
    "regions": (
        "Gene region",
        {
            "TSS1500": "tss1500",
            "TSS200": "tss200",
            "5'UTR": "5'?utr",
            "First exon": r"1stexon|exon_1\b",
            "Body": r"body|exonbnd|exon_([2-9]|1\d)",
            "3'UTR": "3'?utr",
            _NO_REGION: f"^{_UNSTATED}$",
            "Intergenic": _BLANK,
        },
    ),
    "enhancer": ("Regulatory", {"Enhancer": "true|[1-9]"}),
    "dnase": ("Regulatory", {"DNase hypersensitive": "true|[1-9]"}),
}


def _genes_and_regions(table: pa.Table) -> pa.Table:
    """With Gencode's genes and regions beside RefSeq's, and a mark where a gene is named without a region."""
    columns = {name: table[name] for name in table.column_names if name in ANNOTATIONS}
    for name in ("genes", "regions"):
        if (gencode := columns.get(f"gencode_{name}")) is not None:
            both = pc.binary_join_element_wise(columns.get(name, ""), gencode, ";")
            columns[name] = pc.utf8_trim(both, "; ")
    if {"genes", "regions"} <= columns.keys():
        unstated = pc.and_(pc.equal(columns["regions"], ""), pc.not_equal(columns["genes"], ""))
        columns["regions"] = pc.if_else(unstated, _UNSTATED, columns["regions"])
    return pa.table(columns)


def annotated(reference: Reference, path: PathLike, columns: Iterable[str]) -> tuple[pa.Table, np.ndarray]:
    """Those of the columns that the manifest has, one row per CpG, and which rows are in the library."""
    manifest = load_manifest(path)
    table = _genes_and_regions(manifest.table)
    absent = [column for column in columns if column not in table.column_names]
    names = listed(" or ".join(ANNOTATIONS[column]) for column in absent)
    if not (present := [column for column in columns if column not in absent]):
        raise InputError(f"The manifest {path} lacks {names}. Pass the manifest as Illumina distributes it.")
    if absent:
        log.info("The manifest lacks %s, so those rows are left out.", names)
    cpgs = manifest.cpgs()
    rows = cpgs.positions[cpgs.firsts]
    chosen, size = np.isin(rows, manifest.cpgs(reference.probes).positions), len(reference.probes)
    if not chosen.any():
        raise InputError(f"None of the {size:,} CpGs of {reference.name} is in the manifest {path}.")
    if chosen.sum() < size:
        log.warning("Only %d of the %d CpGs of %s are in the manifest.", chosen.sum(), size, reference.name)
    return table.select(present).take(rows), chosen


def genomic_context(reference: Reference, *, manifest: PathLike) -> pd.DataFrame:
    """The library's CpGs by island, gene region, enhancer and DNase site, as in Table 1 of Salas 2018.

    One row per feature: `n_cpgs` and `fraction` in the library, `array_fraction` in the whole manifest, and
    the `odds_ratio` and two-sided Fisher `p_value` against the array's other CpGs. A CpG counts in every
    gene region that any of its transcripts gives it, in RefSeq or, on EPICv2 and MSA, in Gencode. Those
    arrays' manifests leave many CpGs inside genes blank, so they get "No gene listed" for "Intergenic".

    Parameters
    ----------
    reference
        The library whose CpGs are counted.
    manifest
        Illumina's CSV manifest of an array that has them.

    Returns
    -------
    pandas.DataFrame
        The columns `category`, `feature` and those above.
    """
    table, chosen = annotated(reference, manifest, _FEATURES)
    # The manifests that have Gencode's columns, EPICv2's and the MSA's, leave most introns blank.
    omits_introns = "gencode_regions" in load_manifest(manifest).table.column_names
    labels = {"Intergenic": "No gene listed"} if omits_introns else {}
    rows = []
    for column in table.column_names:
        category, patterns = _FEATURES[column]
        texts = table[column].combine_chunks().dictionary_encode()
        for feature, pattern in patterns.items():
            matches = pc.match_substring_regex(texts.dictionary, pattern, ignore_case=True)
            has = matches.take(texts.indices).to_numpy(zero_copy_only=False)
            counts = np.bincount(2 * ~chosen + ~has, minlength=4).reshape(2, 2)
            if feature != _NO_REGION or has.any():
                shares = has[chosen].mean(), has.mean()
                label = labels.get(feature, feature)
                rows.append((category, label, counts[0, 0], *shares, *fisher_exact(counts)))
    columns = ["category", "feature", "n_cpgs", "fraction", "array_fraction", "odds_ratio", "p_value"]
    return pd.DataFrame(rows, columns=columns)
