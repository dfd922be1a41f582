"""From cells of text to correctly rounded numbers, through Arrow."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from methylod.errors import InputError
from methylod.io import dialect

_MISSING = pa.array(sorted(dialect.MISSING), pa.large_string())
STAND_IN = "\x1f"  # for a separator inside quotation marks
_SPELLINGS = {",": ".", STAND_IN: ".", "\u2212": "-", "\u00a0": "", " %": "%", "%": "e-2"}


def _cast(cells: pa.Array) -> np.ndarray:
    if pc.min(pc.binary_length(cells)).as_py() < 5:
        cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _tidied(cells: pa.Array) -> pa.Array:
    """Without padding and quotation marks, and with decimal points. "<1E-16" is 1E-16 and "45%" is 0.45."""
    data = bytes(cells.buffers()[2] or b"")
    cells = pc.ascii_trim(cells, ' \t\r"<')
    for old, new in _SPELLINGS.items():
        if old.encode() in data:
            cells = pc.replace_substring(cells, old, new)
    return pc.ascii_trim(cells, " ") if b"<" in data else cells


def numbers(cells: pa.Array, where: Callable[[int], str]) -> np.ndarray:
    """Text as doubles, with NaN for missing values. `where` describes a position, for the message."""
    if not len(cells):
        return np.empty(0)
    try:
        _cast(cells[:64])  # Arrow goes on after a failure, slowly, so a few cells are tried first.
        return _cast(cells)
    except pa.ArrowInvalid:
        tidy = _tidied(cells)
    try:
        return _cast(tidy)
    except pa.ArrowInvalid:
        low, high = 0, len(tidy)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _cast(tidy.take(np.arange(low, middle)))  # pyarrow 17's if_else misreads a slice.
            low = middle
        except pa.ArrowInvalid:
            high = middle
    found = cells.view(pa.large_binary())[low].as_py().decode(errors="replace").strip()[:40]
    raise InputError(f"{where(low)}: {found!r} is not a number. Leave missing values empty or NA.")
