"""The report, read as markup and in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import matplotlib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from commands import command

import methylod as ml

HOSTILE = [
    "<script>document.title='run'</script>",
    "=1+1",
    '"><img src=x onerror=alert(1)>',
    "{{ 7*7 }} & 样本",
]
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --window-size=1300,900"
)
# The report allows no scripts, so a page around it does the measuring.
PROBE = """<iframe src="report.html" width="WIDTH" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const spills = text => {
    const box = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
    const beyond = Math.max(frame.left - box.left, box.right - frame.right, box.bottom - frame.bottom);
    return box.width > 0 && beyond > 2;
  };
  document.body.textContent = JSON.stringify({
    title: page.title,
    active: all('script, img, iframe, link, [src], [href]').length,
    headings: all('h2').map(each => each.textContent),
    samples: all('#samples tbody th span').map(each => each.textContent),
    plots: all('svg[role=img]').filter(each => each.getBoundingClientRect().height > 100).length,
    cut_off: all('svg text').filter(spills).map(each => each.textContent),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    height: page.documentElement.scrollHeight,
  })"></iframe>"""


def in_browser(folder, width=1200):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    (folder / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    done = subprocess.run(
        [*command, (folder / "probe.html").as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    return json.loads(unescape(re.search("<body>(.*)</body>", done.stdout, re.S)[1]))


def page_of(adata, folder, reference="blood-epic", **options):
    ml.run(adata, reference, **options)
    ml.report.write(adata, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def section(page, name):
    inside = re.search(f'<section id="{name}">(.*?)</section>', page, re.S)[1]
    return " ".join(unescape(re.sub("<[^>]*>", " ", inside)).split())


def test_names_stay_text_in_the_page_and_the_tables(tmp_path):
    betas = ml.datasets.example().to_df().iloc[:4].set_axis(HOSTILE)
    betas.T.to_csv(tmp_path / "betas.csv")
    ml.references.load("blood-epic").means.rename(columns={"NK": "<img src=y>"}).to_csv(
        tmp_path / "means.csv"
    )
    command(
        "run", tmp_path / "betas.csv", "-r", tmp_path / "means.csv", "-o", tmp_path, "--ratio", "<script>=B/T"
    )
    seen = in_browser(tmp_path, width=400)
    assert (seen["samples"], seen["active"], seen["plots"]) == (HOSTILE, 0, 8)
    assert (seen["overflow"], seen["cut_off"]) == (0, [])
    assert "methylod" in seen["title"]
    assert "'=1+1" in set(pd.read_csv(tmp_path / "ratios.csv")["sample"])


def test_ten_thousand_samples_stay_small_and_readable(shared, tmp_path):
    reference, rng = ml.references.load("epidish-blood12-epic"), np.random.default_rng(0)
    betas = rng.dirichlet(np.ones(12), 10_000) @ reference.library.T
    betas += rng.uniform(0, 0.15, (10_000, 1)) * rng.normal(size=betas.shape)
    betas[9_000:] = np.nan
    names = [f"GSM{number}_204375590043_R01C01" for number in range(10_000)]
    page = page_of(AnnData(pd.DataFrame(betas.clip(0, 1), names, reference.probes)), tmp_path, reference)
    assert len(page.encode()) < 1_000_000
    seen = in_browser(tmp_path)
    assert (seen["headings"][0], seen["headings"][-1]) == ("Needs attention", "Methods")
    assert (seen["samples"], seen["plots"]) == (names[9_000:9_100], 14)
    assert (seen["overflow"], seen["cut_off"]) == (0, [])
    assert seen["height"] < 8_000


def test_the_page_leads_with_what_needs_attention(tmp_path):
    means = ml.references.load("blood-epic").means
    adata = ml.tl.simulate("blood-epic", n=12, fixed={"CD8T": 0})
    adata.X[1], adata.X[2], adata.X[3, ::2] = np.nan, np.random.default_rng(0).random(600), np.nan
    found = pd.DataFrame({"status": "ok", "warning": ""}, adata.obs_names)
    found.loc["sim05", "status"] = "failed_array: 71% of probes are undetected"
    found.loc["sim06", "warning"] = "low_beads: 9% of probes; possible_swap: same genotypes as sim07"
    adata.obsm["array_qc"] = found
    page = page_of(adata[:, means.index[:400]].copy(), tmp_path)
    expected = [
        "No estimates for 1 of 12 samples: too few CpGs.*sim02",
        r"failed array.*sim05 \(71% of probes",
        r"few beads.*sim06.*possible swap.*sim06 \(same genotypes as sim07\)",
        "poor fit.*sim03",
        r"missing values.*sim04 \(\d+ CpGs",
        "Low coverage: 400 of the 600",
        r"too scarce to detect.*CD8T \(detected in \d of 10 samples",
        "only rough.*CD4_CD8",
    ]
    assert re.search(".*".join(expected), section(page, "attention"))


def test_clean_data_need_no_attention(tmp_path):
    adata = ml.tl.simulate(
        "blood-epic", n=1, fixed=dict.fromkeys(["Neu", "NK", "Bcell", "CD4T", "CD8T"], 0.17)
    )
    assert section(page_of(adata, tmp_path), "attention").startswith("Needs attention Nothing.")


def test_a_run_without_estimates_still_explains_itself(tmp_path):
    adata = ml.datasets.example()[:2].copy()
    adata.X[:, 20:] = np.nan
    page = page_of(adata, tmp_path)
    assert "No estimates for 2 of 2 samples" in section(page, "attention")
    assert not re.search(r"\bnan\b", page)


def test_a_reference_without_ratios_survives_saving(tmp_path):
    means = ml.references.load("blood-epic").means.set_axis(list("uvwxyz"), axis=1)
    means.to_csv(tmp_path / "means.csv")
    command("run", "example", "-r", tmp_path / "means.csv", "-o", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "ratios.csv").shape == (0, 6)
    saved = ml.io.read_result(tmp_path / "out")
    ml.report.write(saved, tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "out" / "report.html").read_bytes()
    saved.obs["group"] = [0, 1] * 12
    assert set(ml.tl.compare(saved, by="group")["measure"]) == {"proportion", "clr"}


def test_the_methods_state_the_run(tmp_path):
    options = {"model": "published", "donor_precision": 150, "precision": 5000, "n": 50, "alpha": 0.1}
    text = section(page_of(ml.datasets.example(), tmp_path, constraint="one", **options), "methods")
    for words in (
        "summing to 1,",
        "blood-epic reference [2]",
        "90% intervals",
        "donor precision 150",
        "Salas et al.",
    ):
        assert words in text
    assert "NLR = Neu / (NK + Bcell + CD4T + CD8T)" in text


def test_threads_write_the_same_page(tmp_path):
    adata = ml.datasets.example()
    expected, paths = page_of(adata, tmp_path), [tmp_path / f"{number}.html" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: ml.report.write(adata, path), paths))
    assert all(path.read_text(encoding="utf-8") == expected for path in paths)


def test_the_callers_style_neither_applies_nor_changes(tmp_path):
    expected = page_of(ml.datasets.example(), tmp_path)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        assert page_of(ml.datasets.example(), tmp_path) == expected
        assert dict.__eq__(matplotlib.rcParams, before)


def test_a_run_loads_neither_pyplot_nor_scipy_stats(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "methylod", "run", "example", "-o", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "jinja2" in imports
    assert not re.search(r"matplotlib\.pyplot|scipy\.stats", imports)
