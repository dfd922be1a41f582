"""What the names of probes and regions look like."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow.compute as pc

from methylod.datamodel.probes import Names, match, texts

REGION = re.compile(r"(?i)((?:chr)?(?:\d+|[xym]|mt)|chr\w+):(\d+)(?:-(\d+))?")
_PROBE = r"(?i)^((cg\d{4,}|(?-i:rs)\d{4,}|ch\.\w+\.\w+)(_[tb][co][12]\d+)?|chr\w+:\d+(-\d+)?)$"


def are_probes(names: Names, library: Collection[str] = ()) -> np.ndarray:
    """Which of these name a probe or a region, by their form or by being in a library.

    A bare number never does, since it may as well be a value or a row number.
    """
    names = texts(names)
    found = np.array(pc.match_substring_regex(names, _PROBE), bool)
    others = np.flatnonzero(~found & ~np.array(pc.ascii_is_decimal(names), bool))
    if len(library) and len(others):
        found[others[match(names.take(others), library).positions]] = True
    return found


def holds_probes(names: Iterable[object], library: Collection[str] = ()) -> bool:
    return bool(are_probes(list(names), library).any())
