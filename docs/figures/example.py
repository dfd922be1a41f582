"""Draws example.png, the README's figure, from the built-in simulated example."""

from pathlib import Path

import matplotlib.pyplot as plt

import methylod as ml

adata = ml.datasets.example()
ml.run(adata, "blood-epic")

figure, ax = plt.subplots(figsize=(9, 3.8), layout="constrained")
ml.pl.estimates(adata, cell_types="NK", truth=adata.obsm["truth"], ax=ax)
ax.set_title("NK cells in 24 simulated blood samples")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
