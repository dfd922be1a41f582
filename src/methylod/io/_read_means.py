"""A table of cell-type means, in any form of matrix."""

import numpy as np
import pandas as pd

from methylod.datamodel.probes import average, match
from methylod.io._read import blocks_of
from methylod.io.blocks import Request, joined
from methylod.io.sheets.sample_sheets import Table


def read_means(source: Table) -> pd.DataFrame:
    """Read a table of mean betas as CpGs x cell types. Its rows may have any names."""
    block = joined(blocks_of(source, Request(mask=False)))
    found = match(block.names, None)
    means = average(block.values[:, found.positions], found, block.where)
    return pd.DataFrame(means.T, index=found.group_names, columns=block.sample_names, dtype=np.float64)
