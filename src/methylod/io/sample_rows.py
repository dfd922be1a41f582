"""Transposing on disk: samples go in one at a time, and blocks of CpGs come out."""

import threading
from collections.abc import Callable
from typing import IO

import numpy as np
import pandas as pd

from methylod.datamodel.probes import canonical


class SampleRows:
    """Rows of float32 in a scratch file. Samples may differ in their CpGs; `names` grows to hold them all.

    `reserve` hears how many values are to come, and may refuse them.
    """

    def __init__(self, file: IO[bytes], reserve: Callable[[int], None] = lambda _: None) -> None:
        self.names, self.reserve = pd.Index([], dtype=object), reserve
        self._file, self._lock = file, threading.Lock()
        self._keys, self._latest, self._columns = self.names, self.names, np.empty(0, np.intp)
        self._places: dict[int, tuple[int, int]] = {}  # by row: where it starts, and its CpGs at the time

    def __len__(self) -> int:
        return len(self._places)

    def columns_of(self, names: pd.Index) -> np.ndarray:
        """Where these CpGs stand. New ones go to the end."""
        if names is not self._latest and not names.equals(self._latest):
            keys = canonical(names)
            is_new = self._keys.get_indexer(keys) < 0
            if is_new.any():
                self.names, self._keys = self.names.append(names[is_new]), self._keys.append(keys[is_new])
            self._latest, self._columns = names, self._keys.get_indexer(keys)
        return self._columns

    def __setitem__(self, place: tuple[int, slice | np.ndarray], values: np.ndarray) -> None:
        row, columns = place
        whole = np.full(len(self.names), np.nan, np.float32)
        whole[columns] = values
        with self._lock:
            self._places[row] = self._file.seek(0, 2), len(whole)
            self._file.write(whole.data)

    def block(self, n_rows: int, columns: slice) -> np.ndarray:
        """NaN where a row lacks a CpG, and in a row that was never set."""
        values = np.full((n_rows, columns.stop - columns.start), np.nan, np.float32)
        for row, (offset, width) in self._places.items():
            count = max(0, min(width, columns.stop) - columns.start)
            self._file.seek(offset + columns.start * values.itemsize)
            values[row, :count] = np.frombuffer(self._file.read(count * values.itemsize), np.float32)
        return values
