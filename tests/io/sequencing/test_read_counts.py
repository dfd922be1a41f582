"""Simulated read counts, at the real coordinates of real probes."""

import gzip

import numpy as np
import pandas as pd
import pytest

import methylod as ml


@pytest.fixture(scope="module")
def sites(shared, table):
    probes = table("tables/liu2013/beta.csv.gz").index
    hg38 = pd.read_csv(shared / "idat/450k_hg38.csv.xz", index_col=0).reindex(probes).dropna()
    hg38 = hg38[~(hg38["start"].sort_values().diff() < 5).reindex(hg38.index)]  # Room for the neighbours.
    rng = np.random.default_rng(0)
    counts = {name: rng.integers(3, 30, len(hg38)) for name in ("m_top", "u_top", "m_bottom", "u_bottom")}
    found = hg38.assign(pos=hg38["start"].astype(int), **counts)[["chr", "pos", *counts]]
    return found.assign(beta=(found.m_top + found.m_bottom) / sum(counts.values())).rename_axis("probe")


def strands(sites):
    """Each CpG's two strands, between those of neighbours that belong to no probe."""
    for site in sites.itertuples():
        yield site.chr, site.pos - 1, "-", 50, 0
        yield site.chr, site.pos, "+", site.m_top, site.u_top
        yield site.chr, site.pos + 1, "-", site.m_bottom, site.u_bottom
        yield site.chr, site.pos + 2, "+", 0, 50


def bismark(sites):
    return "".join(f"{c}\t{p}\t{p}\t{100 * m / (m + u)}\t{m}\t{u}\n" for c, p, _, m, u in strands(sites))


def bedmethyl(sites, gap="\t"):
    return "".join(
        f"{c}\t{p - 1}\t{p}\t{code}\t{m + u}\t{s}\t{p - 1}\t{p}\t255,0,0\t"
        + gap.join(map(str, [m + u, f"{100 * n / (m + u):.2f}", n, u, 0, 0, 0, 0, 0]))
        + "\n"
        for c, p, s, m, u in strands(sites)
        for code, n in (("h", min(u, 1)), ("m", m))
    )


FORMS = {
    "Bismark": bismark,
    "Bismark without chr": lambda s: bismark(s).replace("chr", ""),
    "Bismark from 0": lambda s: "".join(f"{c}\t{p - 1}\t{p}\t0\t{m}\t{u}\n" for c, p, _, m, u in strands(s)),
    "merged CpGs": lambda s: "".join(
        f"{r.chr}\t{r.pos}\t{r.pos + 1}\t50\t{r.m_top + r.m_bottom}\t{r.u_top + r.u_bottom}\n"
        for r in s.itertuples()
    ),
    "cytosine report": lambda s: "".join(
        f"{c}\t{p}\t{d}\t{m}\t{u}\tCG\tCGA\n" for c, p, d, m, u in strands(s)
    ),
    "bedMethyl": bedmethyl,
    "bedMethyl with spaces": lambda s: bedmethyl(s, " "),
    "ENCODE": lambda s: "".join(
        f"{c}\t{p - 1}\t{p}\t.\t{m + u}\t{d}\t{p - 1}\t{p}\t0,0,0\t{m + u}\t{100 * m / (m + u):.0f}\n"
        for c, p, d, m, u in strands(s)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_strands_are_merged(tmp_path, sites, form):
    (tmp_path / "S1.cov.gz").write_bytes(gzip.compress(FORMS[form](sites).encode()))
    adata = ml.io.read(tmp_path / "S1.cov.gz", probes=sites.index[::-1], coordinates=sites[["chr", "pos"]])
    assert (list(adata.obs_names), list(adata.var_names)) == (["S1"], list(sites.index[::-1]))
    np.testing.assert_array_equal(adata.X[0], sites["beta"][::-1])


COORDINATES = {
    "plain": lambda s: s[["chr", "pos"]].to_csv(),
    "start and end": lambda s: s[["chr"]].assign(start=s.pos, end=s.pos).to_csv(sep="\t"),
    "BED": lambda s: (
        s[["chr"]].assign(a=s.pos - 1, b=s.pos + 1, name=s.index).to_csv(sep="\t", header=False, index=False)
    ),
    "sesame": lambda s: pd.DataFrame(
        {"CpG_chrm": s.chr, "CpG_beg": s.pos - 1, "CpG_end": s.pos + 1, "Probe_ID": s.index + "_TC21"}
    ).to_csv(sep="\t", index=False),
    "Illumina": lambda s: (
        "Illumina, Inc.,\n[Heading],,\nLoci Count ,3,\n[Assay],,\n"
        + pd.DataFrame({"Name": s.index, "CHR": s.chr.str[3:], "MAPINFO": s.pos}).to_csv(index_label="IlmnID")
        + "[Controls],,\n21630339,STAINING,-99\n"
    ),
}


@pytest.mark.parametrize("form", COORDINATES)
@pytest.mark.parametrize("whole", [False, True])
def test_forms_of_coordinates(tmp_path, sites, form, whole):
    (tmp_path / "S1.cov").write_text(bismark(sites))
    (tmp_path / "where.csv").write_text(COORDINATES[form](sites))
    adata = ml.io.read(
        tmp_path / "S1.cov", probes=None if whole else sites.index, coordinates=tmp_path / "where.csv"
    )
    np.testing.assert_array_equal(adata.to_df()[sites.index].iloc[0], sites["beta"])


def test_shallow_cpgs_are_missing(tmp_path, sites):
    (tmp_path / "S1.cov").write_text(bismark(sites))
    adata = ml.io.read(tmp_path / "S1.cov", coordinates=sites[["chr", "pos"]], min_depth=60)
    shallow = sites.filter(regex="^[mu]_").sum(axis=1) < 60
    np.testing.assert_array_equal(adata.X[0], sites["beta"].mask(shallow))
    assert adata.obsm["array_qc"]["n_low_depth"].iloc[0] == shallow.sum() > 0


def test_wrong_coordinates_are_named(tmp_path, shared, sites):
    path = tmp_path / "S1.bed"
    path.write_text(bedmethyl(sites))
    for coordinates, message in [
        (shared / "idat/450k_probes.csv.xz", "another genome build"),
        (None, "--coordinates"),
        (sites[["chr"]], "needs the columns"),
    ]:
        with pytest.raises(ml.InputError, match=message):
            ml.io.read(path, probes=sites.index, coordinates=coordinates)
    path.write_text(
        "".join(line for n, line in enumerate(bismark(sites).splitlines(True)) if n % 4 in (1, 2))
    )
    with pytest.raises(ml.InputError, match="one base away"):
        ml.io.read(path, probes=sites.index, coordinates=sites[["chr"]].assign(pos=sites.pos - 2))


def test_one_file_of_another_build_does_not_stop_a_folder(tmp_path, sites):
    (tmp_path / "good.cov").write_text(bismark(sites))
    (tmp_path / "other.cov").write_text(bismark(sites.assign(pos=sites.pos + 12345)))
    adata = ml.io.read(tmp_path, probes=sites.index, coordinates=sites[["chr", "pos"]])
    assert adata.obsm["array_qc"]["status"].to_dict() == {"good": "ok", "other": "few_cpgs_at_coordinates"}
    np.testing.assert_array_equal(adata.X[0], sites["beta"])


def test_regions_pool_their_reads(tmp_path):
    rows = [
        ("chr5", 99, 9, 0),
        ("chr5", 100, 1, 3),
        ("chr5", 150, 5, 1),
        ("chr5", 201, 0, 9),
        ("chr1", 150, 2, 6),
    ]
    (tmp_path / "S1.cov").write_text("".join(f"{c}\t{p}\t{p}\t0\t{m}\t{u}\n" for c, p, m, u in rows))
    adata = ml.io.read(
        tmp_path / "S1.cov", probes=["chr5:100-200", "chr9:1-500", "chr5:140-210", "chr1:100-200"]
    )
    assert adata.to_df().iloc[0].to_dict() == {
        "chr5:100-200": 0.6,
        "chr5:140-210": 1 / 3,
        "chr1:100-200": 0.25,
    }


@pytest.mark.parametrize("damage", [lambda text: text[:-6], lambda text: text[:-2] + "x\n"])
def test_a_damaged_line_is_named(tmp_path, sites, damage):
    (tmp_path / "S1.cov").write_text(damage(bismark(sites)))
    with pytest.raises(ml.InputError, match=f"S1.cov.*line {4 * len(sites):,}"):
        ml.io.read(tmp_path / "S1.cov", coordinates=sites[["chr", "pos"]])
