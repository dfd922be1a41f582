"""Gene sets in the GMT format: on each line a name, a description and the genes, between tabs."""

from pathlib import Path

from methylod.errors import InputError
from methylod.files import PathLike
from methylod.io import compression

# All of MSigDB takes about 30 MB.
MOST_BYTES = 500_000_000


def read_gmt(path: PathLike) -> dict[str, list[str]]:
    """The genes of each set in a plain or compressed GMT file."""
    with compression.opened(Path(path)) as stream:
        data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"{path} is larger than {MOST_BYTES // 10**6} MB, the limit for gene sets.")
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(compression.decoded(data, Path(path)).splitlines(), 1):
        name, *cells = (cell.strip(' "') for cell in line.split("\t"))
        genes = [gene for gene in cells[1:] if gene]
        if genes and sets.setdefault(name, genes) != genes:
            raise InputError(f"Line {number} of {path} repeats the set {name} with other genes.")
    if not sets:
        raise InputError(
            f"{path} holds no gene sets. Each line of a GMT file has a name, a description and gene "
            "symbols, separated by tabs."
        )
    return sets
