"""A table of cell-type means, in any form of matrix."""

from pathlib import Path

import numpy as np
import pandas as pd

from methylod.datamodel.probes import average, match
from methylod.io._read import measure
from methylod.io.blocks import Request
from methylod.io.sheets.sample_sheets import Table


def read_means(source: Table) -> pd.DataFrame:
    """Read a table of mean betas as CpGs x cell types. Its rows may have any names."""
    measured = measure(source if isinstance(source, pd.DataFrame) else Path(source), Request(mask=False))
    found = match(measured.names, None)
    means = average(measured.values[:, found.positions], found, measured.where)
    return pd.DataFrame(means.T, index=found.group_names, columns=measured.sample_names, dtype=np.float64)
