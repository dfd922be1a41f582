"""Large simulations take a shortcut, which must not show."""

from scipy.stats import ks_2samp

import methylod as ml
from methylod.tl import _simulate


def test_the_shortcut_gives_the_distribution_of_drawing_every_donor(monkeypatch):
    reference = ml.references.load("blood-epic")
    reference = reference.subset(reference.probes[::20])
    fixed = {"Neu": 0.6, "NK": 0.05, "Bcell": 0.05, "CD4T": 0.15, "CD8T": 0.1}
    full = ml.tl.simulate(reference, n=3000, fixed=fixed, rng=1)
    monkeypatch.setattr(_simulate, "MOST_PROFILE_VALUES", 0)
    short = ml.tl.simulate(reference, n=3000, fixed=fixed, rng=2)
    assert ks_2samp(full.X, short.X).pvalue.min() > 0.001 / full.n_vars
    assert abs((short.X.var(axis=0) / full.X.var(axis=0)).mean() - 1) < 0.03
