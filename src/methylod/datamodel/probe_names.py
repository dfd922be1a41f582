"""What the names of probes and regions look like. This module is light to import."""

import re
from collections.abc import Container, Iterable

# EPICv2 and MSA add the strand, the conversion strand, the design and a replicate number: cg33549965_BC21.
SUFFIX = r"(?i)_[tb][co][12]\d+$"
REGION = re.compile(r"(?i)((?:chr)?(?:\d+|[xym]|mt)|chr\w+):(\d+)(?:-(\d+))?")
_PROBE = re.compile(r"(?i)(cg\d{4,}|(?-i:rs)\d{4,}|ch\.\w+\.\w+)(_[tb][co][12]\d+)?|chr\w+:\d+(-\d+)?")


def plain(name: str) -> str:
    """One name as names are compared. `probes.canonical` does the same to many at once.

    >>> plain(" CG33549965_BC21")
    'cg33549965'
    """
    return re.sub(SUFFIX, "", name.strip().lower())


def is_probe(name: object, library: Container[str] = ()) -> bool:
    """Whether this names a probe or a region, by its form or by being one of a library's `plain` names.

    A bare number never does, since it may as well be a value or a row number.
    """
    if not isinstance(name, str):
        return False
    return bool(_PROBE.fullmatch(name.strip())) or (plain(name) in library and not name.strip().isdigit())


def holds_probes(names: Iterable[object], library: Container[str] = ()) -> bool:
    return any(is_probe(name, library) for name in names)
