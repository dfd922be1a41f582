"""The probes of a platform, from any text file that has one a line."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import pyarrow.compute as pc

from methylod.errors import InputError
from methylod.files import PathLike
from methylod.io import compression
from methylod.io.text.line_filter import chunks

# The first two fields, since R and pandas put row numbers before the names.
_FIELDS = re.compile(rb"[ \"']*([^\s,;\"']*)[\"']*[ ]*[\s,;]?[ \"']*([^\s,;\"']*)")
_LONGEST_START = 200


def read_probes(source: PathLike | Iterable[str]) -> list[str]:
    """The names in a list, a manifest or a text matrix, along with harmless others such as its headers."""
    if not isinstance(source, str | os.PathLike):
        return list(source)
    path = Path(source)
    if compression.kind(path) != "text":
        raise InputError(f"{path} is not text. List the probes in a text file, one a line.")
    fields: dict[bytes, None] = {}
    for _, lines in chunks(path):
        for line in pc.unique(pc.binary_slice(lines, 0, _LONGEST_START)).to_pylist():
            fields |= dict.fromkeys(found.groups() if (found := _FIELDS.match(line)) else ())
    return compression.decoded(b"\n".join(fields), path).split()
