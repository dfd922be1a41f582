"""The probes of a platform, from any text file that has one a line."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from methylod.errors import InputError
from methylod.files import PathLike
from methylod.io import compression

# The first two fields, since R and pandas put row numbers before the names.
_FIELDS = re.compile(rb"[ \"']*([^\s,;\"']*)[\"']*[ ]*[\s,;]?[ \"']*([^\s,;\"']*)")


def read_probes(source: PathLike | Iterable[str]) -> list[str]:
    """The names in a list, a manifest or a text matrix, along with harmless others such as its headers."""
    if not isinstance(source, str | os.PathLike):
        return list(source)
    path = Path(source)
    if compression.kind(path) != "text":
        raise InputError(f"{path} is not text. List the probes in a text file, one a line.")
    with compression.opened(path) as stream:
        fields = [field for line in stream if (found := _FIELDS.match(line)) for field in found.groups()]
    return list(dict.fromkeys(compression.decoded(b"\n".join(fields), path).split()))
