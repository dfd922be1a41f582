"""Gene sets in the GMT format: on each line a name, a description and the genes, between tabs."""

from pathlib import Path

from methylod.errors import InputError
from methylod.files import PathLike
from methylod.io import compression
from methylod.io.text.line_filter import numbered_lines

# All of MSigDB takes about 30 MB.
MOST_BYTES = 100_000_000


def read_gmt(path: PathLike) -> dict[str, list[str]]:
    """The genes of each set in a plain or compressed GMT file."""
    sets: dict[str, list[str]] = {}
    size = 0
    for number, data in numbered_lines(Path(path)):
        if (size := size + len(data)) > MOST_BYTES:
            raise InputError(
                f"{path} is larger than {MOST_BYTES // 10**6} MB, the limit for gene sets. Split it."
            )
        line = compression.decoded(data, Path(path), number).rstrip("\r\n")
        name, *cells = (cell.strip(' "') for cell in line.split("\t"))
        genes = [gene for gene in cells[1:] if gene]
        if genes and sets.setdefault(name, genes) != genes:
            raise InputError(f"Line {number} of {path} repeats the set {name} with other genes. Rename one.")
    if not sets:
        raise InputError(
            f"{path} holds no gene sets. Each line of a GMT file has a name, a description and gene "
            "symbols, separated by tabs."
        )
    return sets
