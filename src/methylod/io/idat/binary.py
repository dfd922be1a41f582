"""The IDAT format, version 3: a table of fields, then one value per bead address in each field."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from methylod.errors import InputError
from methylod.io import compression

# EPICv2, the largest array, has 1.1 million addresses in 14 MB.
MOST_ADDRESSES, MOST_BYTES, MOST_FIELDS = 5_000_000, 100_000_000, 1000
_BEST_DEFLATE_RATIO = 1032

_COUNT, _ADDRESSES, _MEANS, _BEADS, _BARCODE, _POSITION = 1000, 102, 104, 107, 402, 404
_COLUMNS: dict[int, np.dtype] = {_ADDRESSES: np.dtype("<i4"), _MEANS: np.dtype("<u2"), _BEADS: np.dtype("u1")}


class BadArray(Exception):
    """A fault that costs one sample and no other. The message is that sample's status."""


class Scan(NamedTuple):
    """One colour of one array. `sentrix_id` is empty if the file does not hold it."""

    addresses: NDArray
    means: NDArray
    beads: NDArray
    sentrix_id: str


class _Malformed(Exception):
    pass


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """The content, and the most bytes that it can have."""
    size = path.stat().st_size
    try:
        with compression.opened(path) as stream:
            yield stream, size * _BEST_DEFLATE_RATIO if compression.is_compressed(stream) else size
    except InputError as error:
        if isinstance(error.__cause__, EOFError):
            raise BadArray(f"truncated_idat: {path.name} ends early") from None
        raise BadArray(f"corrupt_idat: {path.name} has damaged gzip data") from None
    except _Malformed as fault:
        raise BadArray(f"corrupt_idat: {path.name} {fault}") from None


def _exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _header(stream: BinaryIO, room: int) -> tuple[dict[int, int], int]:
    """Each field's offset and the number of addresses, once these are known to fit together."""
    magic, version, n_fields = struct.unpack("<4sqi", _exactly(stream, 16))
    if magic != b"IDAT":
        raise _Malformed("is not an IDAT file")
    if version != 3:
        raise _Malformed(f"is IDAT version {version}; methylation arrays use version 3")
    if not 0 < n_fields <= MOST_FIELDS:
        raise _Malformed(f"claims {n_fields:,} fields")
    offsets = dict(struct.iter_unpack("<Hq", _exactly(stream, 10 * n_fields)))
    if not {_COUNT, *_COLUMNS} <= offsets.keys():
        raise _Malformed("lacks addresses, intensities or bead counts")
    if not all(16 + 10 * n_fields <= offset < MOST_BYTES for offset in offsets.values()):
        raise _Malformed("has a field outside the file")
    stream.seek(offsets[_COUNT])
    (count,) = struct.unpack("<i", _exactly(stream, 4))
    if not 0 < count <= MOST_ADDRESSES:
        raise _Malformed(f"claims {count:,} addresses")
    for code, dtype in _COLUMNS.items():
        start, end = offsets[code], offsets[code] + count * dtype.itemsize
        if any(start <= offset < end for other, offset in offsets.items() if other != code):
            raise _Malformed(f"has no room for the {count:,} addresses it claims")
        if end > room:
            raise EOFError
    return offsets, count


def count_addresses(path: Path) -> int:
    """The number of bead addresses, which tells array types apart. Reads only the header."""
    with _opened(path) as opened:
        return _header(*opened)[1]


def read_scan(path: Path) -> Scan:
    """Read a plain or gzipped IDAT file, or raise BadArray."""
    columns, texts = {}, {}
    with _opened(path) as (stream, room):
        offsets, count = _header(stream, room)
        last = max(offsets, key=offsets.__getitem__)
        for code in sorted(offsets.keys() & {*_COLUMNS, _BARCODE, _POSITION, last}, key=offsets.__getitem__):
            stream.seek(offsets[code])
            if code in _COLUMNS:
                dtype = _COLUMNS[code]
                columns[code] = np.frombuffer(_exactly(stream, count * dtype.itemsize), dtype)
            else:
                length = _exactly(stream, 1)[0]  # For the last field, this shows that the file reaches it.
                if code in (_BARCODE, _POSITION):
                    texts[code] = _exactly(stream, length).decode("ascii", "replace")
        stream.seek(MOST_BYTES)  # gzip compares its checksum at the end.
        if stream.read(1):
            raise _Malformed(f"is larger than {MOST_BYTES // 10**6} MB")
    parts = [texts.get(_BARCODE, ""), texts.get(_POSITION, "")]
    return Scan(columns[_ADDRESSES], columns[_MEANS], columns[_BEADS], "_".join(parts) if all(parts) else "")
