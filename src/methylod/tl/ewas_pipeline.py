"""Everything that the `ewas` command writes, from one pass over the betas."""

from typing import NamedTuple

import pandas as pd

from methylod.options import HIT_RATE
from methylod.tl._cell_type_ewas import ByCellType
from methylod.tl._ewas import CORRECTED, Adjusted, announce
from methylod.tl.ewas_scan import Betas, scan
from methylod.tl.ewas_setup import Association


class Findings(NamedTuple):
    """`adjusted` may have the `CORRECTED` columns. `by_type` is None unless it was asked for."""

    study: Association
    m_values: bool
    adjusted: pd.DataFrame
    unadjusted: pd.DataFrame
    by_type: pd.DataFrame | None

    def _marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.study.run is None:
            return rows
        return rows.assign(in_library=self.study.in_library(pd.Index(rows["cpg"])))

    @property
    def table(self) -> pd.DataFrame:
        return self.adjusted.drop(columns=CORRECTED, errors="ignore")

    @property
    def hits(self) -> pd.DataFrame:
        rows = self.adjusted[self.adjusted["fdr"] <= HIT_RATE]
        return self._marked(rows.sort_values("p_value", kind="stable"))

    def best(self, n: int) -> pd.DataFrame:
        return self._marked(self.adjusted.loc[self.adjusted["p_value"].dropna().nsmallest(n).index])

    def hits_by_type(self, table: pd.DataFrame) -> pd.DataFrame:
        return self._marked(table[table["lfsr"] <= HIT_RATE].sort_values(["lfsr", "p_value"]))


def full_ewas(study: Association, betas: Betas, m_values: bool, by_type: bool) -> Findings:
    tests: list[Adjusted | ByCellType] = [Adjusted(study, m_values), Adjusted(study, m_values, True)]
    tests += [ByCellType(study)] if by_type else []
    cpgs, found = scan(betas, study.samples, tests)
    adjusted, unadjusted, *typed = (test.table(cpgs, own) for test, own in zip(tests, found, strict=True))
    announce(adjusted, study)
    return Findings(study, m_values, adjusted, unadjusted, typed[0] if typed else None)
