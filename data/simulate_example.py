"""Rewrite the example: 24 simulated blood samples, of which the last six lack NK or B cells."""

from pathlib import Path

import anndata

import methylod as ml
from methylod.io.csv_output import write_csv

if __name__ == "__main__":
    groups = [(18, {}), (3, {"NK": 0.0}), (3, {"Bcell": 0.0})]
    parts = [
        ml.tl.simulate(
            "blood-epic",
            n=n,
            composition={"Neu": 0.6},
            fixed=fixed,
            concentration=50,
            precision=400,
            rng=seed,
        )
        for seed, (n, fixed) in enumerate(groups)
    ]
    example = anndata.concat(parts, index_unique="-")
    example.obs_names = [f"sim{number:02}" for number in range(1, example.n_obs + 1)]
    here = Path(__file__).parent
    write_csv(example.to_df().T.round(4).rename_axis("cpg"), here / "example_betas.csv.gz")
    write_csv(example.obsm["truth"].round(6).rename_axis("sample"), here / "example_truth.csv")
