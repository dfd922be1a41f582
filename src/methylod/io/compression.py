"""Opening a file, compressed or not, and telling what it holds."""

import bz2
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

from isal import igzip, isal_zlib

from methylod.errors import InputError, listed

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Kind = Literal["text", "h5ad", "parquet", "r"]

_KINDS: dict[bytes, Kind] = {
    b"\x89HDF": "h5ad",
    b"PAR1": "parquet",
    b"RDX2\n": "r",
    b"RDX3\n": "r",
    b"X\n\0\0\0": "r",
}
_SAVE_AS_CSV = 'Save it as "CSV UTF-8".'
_REFUSED = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): (
        "is a pickle, which can run code when it is read. If you trust it, convert it in Python: "
        "pandas.read_pickle(FILE).to_parquet('betas.parquet')."
    ),
    (b"\xff\xfe", b"\xfe\xff"): f"is UTF-16 text. {_SAVE_AS_CSV}",
    (b"\xd0\xcf\x11\xe0",): f"is an Excel workbook. {_SAVE_AS_CSV}",
    (b"RDA2\n", b"RDA3\n", b"A\n2\n", b"A\n3\n"): "is an R file in ASCII form. Save it with ascii = FALSE.",
    (b"^DATABASE", b"^SERIES", b"^SAMPLE"): "is a GEO SOFT file. Download the series matrix instead.",
    (b"IDAT",): "is one IDAT file. Give the folder that holds the _Grn and _Red files.",
    (b"version https://git-lfs",): "is a Git LFS pointer, not the data. Run `git lfs pull`.",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "is a web page, not a table. Download the file again.",
}
_DAMAGE = (EOFError, OSError, isal_zlib.error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

# Tables of betas shrink to a third, and even one row repeated seldom to a three-hundredth.
UNPACKED_ALLOWANCE, GREATEST_RATIO = 1 << 27, 400

Member = Callable[[zipfile.ZipFile], str]


def _too_packed(path: Path) -> InputError:
    return InputError(
        f"{path} unpacks to more than {UNPACKED_ALLOWANCE >> 20} MB plus {GREATEST_RATIO} times its size, "
        "the limit; measurements do not shrink so far. If they are real, save them without compression."
    )


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a file or a store that is far too small to hold `size` bytes of measurements."""
    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
    allowed = accumulate((GREATEST_RATIO * file.stat().st_size for file in files), initial=UNPACKED_ALLOWANCE)
    if not any(size <= most for most in allowed):
        raise _too_packed(path)


class _Limited(io.RawIOBase):
    """An unpacking stream, which fails once it has given too much for what it took from the file."""

    def __init__(self, unpacked: io.BufferedReader, packed: io.BufferedReader) -> None:
        self.unpacked, self.packed, self.given = unpacked, packed, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.unpacked.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        self.given = self.unpacked.seek(offset, whence)
        return self.given

    def readinto(self, buffer: "WriteableBuffer") -> int:
        count = self.unpacked.readinto1(memoryview(buffer)[: 1 << 22])
        self.given += count
        if self.given > UNPACKED_ALLOWANCE + GREATEST_RATIO * self.packed.tell():
            raise _too_packed(Path(self.packed.name))
        return count


def _only_member(archive: zipfile.ZipFile) -> str:
    path = archive.filename
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(f"{path} is an Excel workbook or another office document. {_SAVE_AS_CSV}")
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files ({listed(names, 3)}). Unpack it first.")
    return names[0]


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except RuntimeError as error:  # It has a password, or a method of compression that Python lacks.
        raise InputError(f"{archive.filename} cannot be opened ({error}). Unpack it first.") from error


@contextmanager
def opened(path: Path, member: Member = _only_member) -> Iterator[io.BufferedReader]:
    """The file's content, whatever its extension says. `member` names the file to take from a zip archive."""
    if not path.is_file():
        fault = "is not a regular file. Save the data to a file first" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}.")
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        stream: Any = file
        magic = stream.peek(10)[:10]
        try:
            if magic.startswith(b"\x1f\x8b"):
                stream = igzip.open(stream)
            elif magic.startswith(b"BZh") and magic[4:] == b"1AY&SY":
                stream = bz2.open(stream)  # noqa: SIM115
            elif magic.startswith(b"\xfd7zXZ"):
                stream = lzma.open(stream)  # noqa: SIM115
            elif magic.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = _member(archive, member(archive))
            elif magic.startswith(b"\x28\xb5\x2f\xfd"):
                import pyarrow as pa

                stream = io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
            yield file if stream is file else io.BufferedReader(_Limited(stack.enter_context(stream), file))
        except _DAMAGE as error:  # type: ignore[misc]
            if getattr(error, "errno", None):  # From the system, not from a decompressor.
                raise
            reached = "".join(getattr(error, "__notes__", []))
            raise InputError(
                f"{path} is truncated or damaged{reached} ({error}). Download or copy it again."
            ) from error


def is_compressed(stream: io.BufferedReader) -> bool:
    return not isinstance(getattr(stream, "raw", None), io.FileIO)


def kind(path: Path) -> Kind:
    """What the file holds. Kinds that are known but not read are refused by name."""
    with opened(path) as stream:
        start, compressed = stream.read(512), is_compressed(stream)
    if not start:
        raise InputError(f"{path} is empty. Download or write it again.")
    for magics, fault in _REFUSED.items():
        if start.startswith(magics):
            raise InputError(f"{path} {fault}")
    for magic, found in _KINDS.items():
        if start.startswith(magic) and (found != "parquet" or start[4:5] == b"\x15"):
            if found != "r" and compressed:
                raise InputError(f"{path} is a compressed {found} file. Decompress it first.")
            return found
    if start[257:262] == b"ustar":
        raise InputError(f"{path} is a tar archive. Unpack it and give the folder.")
    if b"\0" in start:
        raise InputError(
            f"{path} holds NUL bytes, so it is neither text nor an h5ad, Parquet, .rds or .rda file. "
            "Save it as one of these."
        )
    return "text"


def decoded(data: bytes, path: Path, line: int = 1) -> str:
    """Text that starts on `line` of the file."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        near = error.object[max(0, error.start - 12) : error.start + 12].decode(errors="replace")
        raise InputError(
            f"{path}, line {line:,}: the text near {near!r} is not in the UTF-8 encoding. {_SAVE_AS_CSV}"
        ) from None
