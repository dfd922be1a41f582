"""The controls that a calibrated reference carries.

Their betas are kept, not a fitted correction, so that any estimator and any subset of the CpGs can be
calibrated on them. The betas lie in `varm`, which follows the library's CpGs.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

_BETAS, _DEPTH, _RECORD = "control_betas", "control_depth", "controls"


class ControlSet(NamedTuple):
    adata: AnnData  # Controls x the library's CpGs.
    truth: pd.DataFrame  # Controls x measures, NaN where unknown.
    sums: np.ndarray  # Measures x cell types: 1 for each type that a measure counts.

    @classmethod
    def held_by(cls, reference: AnnData) -> "ControlSet | None":
        if _BETAS not in reference.varm:
            return None
        stored = reference.uns[_RECORD]
        truth = pd.DataFrame(
            stored["truth"], pd.Index(stored["samples"], dtype=str), list(stored["measures"])
        )
        layers = {"depth": reference.varm[_DEPTH].T.copy()} if _DEPTH in reference.varm else {}
        adata = AnnData(reference.varm[_BETAS].T.copy(), obs=truth[[]], var=reference.var[[]], layers=layers)
        return cls(adata, truth, stored["sums"])

    def added_to(self, reference: AnnData) -> AnnData:
        """A copy of a reference's AnnData that holds these controls in place of any others."""
        out = without_controls(reference)
        out.varm[_BETAS] = np.ascontiguousarray(self.adata.X.T, dtype=np.float32)
        if "depth" in self.adata.layers:
            out.varm[_DEPTH] = np.ascontiguousarray(self.adata.layers["depth"].T, dtype=np.float32)
        out.uns[_RECORD] = {
            "samples": self.truth.index.to_numpy(dtype=object),
            "measures": self.truth.columns.to_numpy(dtype=object),
            "truth": self.truth.to_numpy(dtype=np.float64),
            "sums": self.sums,
        }
        return out

    @property
    def fingerprint(self) -> bytes:
        """All that a calibration depends on, for the reference's checksum."""
        arrays = [self.adata.X, self.adata.layers.get("depth", []), self.truth.to_numpy(), self.sums]
        return b"".join(np.nan_to_num(each, nan=-9.0).astype("<f8").tobytes() for each in arrays)


def without_controls(reference: AnnData) -> AnnData:
    out = reference.copy()
    out.varm = {name: value for name, value in out.varm.items() if name not in (_BETAS, _DEPTH)}
    out.uns = {name: value for name, value in out.uns.items() if name not in (_RECORD, "calibration")}
    return out
