"""What methylod may replace: its own outputs, and anything else only by force."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from methylod.errors import InputError, listed
from methylod.files import PathLike, staged

RECORD = ".methylod.json"
# Checking and moving the files takes well under a second, so a lock this old belongs to a killed run.
LOCK_SECONDS = 30

_REMEDY = "Choose another output, or pass --force (force=True in Python) to replace {}."


def _is_empty(path: Path) -> bool:
    """Whether replacing it loses nothing, as with a name reserved by `mktemp`."""
    return not path.exists() or (not any(path.iterdir()) if path.is_dir() else path.stat().st_size == 0)


def _refuse_unwritable(path: Path, inputs: Iterable[PathLike | None], may_be_folder: bool = False) -> None:
    """The faults that force does not mend."""
    home = next(parent for parent in path.absolute().parents if parent.exists())
    if not home.is_dir():
        raise InputError(f"The output {path} cannot be made, since {home} is a file. Choose another output.")
    if not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"The folder {home} is not writable. Choose another output.")
    if not path.exists():
        return
    if not (path.is_file() or (may_be_folder and path.is_dir())):
        raise InputError(f"The output {path} is a {'folder' if path.is_dir() else 'device'}. Name a file.")
    for source in (Path(source) for source in inputs if source is not None and Path(source).exists()):
        if path.samefile(source) or path.resolve() in source.resolve().parents:
            raise InputError(f"The output {path} is also an input. Choose another output.")


def refuse_foreign(
    path: PathLike,
    is_ours: Callable[[Path], bool],
    *,
    inputs: Iterable[PathLike | None] = (),
    force: bool = False,
) -> None:
    """Stop, before any work, unless one file or zarr store may be written at `path`.

    A folder that is not a store is never replaced, even by force.
    """
    path = Path(path)
    is_store = path.is_dir() and any((path / name).exists() for name in ("zarr.json", ".zgroup"))
    _refuse_unwritable(path, inputs, is_store or (path.suffix == ".zarr" and _is_empty(path)))
    if not (force or _is_empty(path) or is_ours(path)):
        raise InputError(f"{path} exists, and is not an earlier output of this kind. {_REMEDY.format('it')}")


def starts_with(path: Path, mark: bytes, within: int = 0) -> bool:
    """Whether this is a file with the mark at its start, or at most `within` bytes later."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark in file.read(len(mark) + within)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Making a folder is atomic on every file system, also on those of clusters, which may lack flock."""
    lock, deadline = folder / ".methylod-lock", time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            lock.mkdir(parents=True)
            break
        time.sleep(0.05)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()


def read_record(folder: Path) -> dict[str, dict[str, str]]:
    """By command, the files that it wrote in a folder, with their checksums."""
    try:
        return {name: dict(own) for name, own in json.loads((folder / RECORD).read_text()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


@dataclass
class OutputFolder:
    """The files that a command writes together. Making one refuses what would be lost, before any work.

    The hidden file RECORD holds the checksums of what each command wrote. `recognise` names the command's
    files in a folder without one, such as a copy or the results of release 0.1.0.
    """

    folder: Path
    command: str
    names: Sequence[str]
    inputs: Sequence[PathLike | None] = ()
    force: bool = False
    recognise: Callable[[Path], Iterable[str]] = lambda _: ()

    def __post_init__(self) -> None:
        for name in self.names:
            _refuse_unwritable(self.folder / name, self.inputs)
        if self.folder.exists() and not self.force:
            with _locked(self.folder):
                self._refuse_foreign(self.names, self._own())

    def _own(self) -> set[str]:
        """The files that are as this command left them."""
        if (written := read_record(self.folder).get(self.command)) is None:
            return set(self.recognise(self.folder))
        present = (path for path in self.folder.iterdir() if path.name in written and path.is_file())
        return {path.name for path in present if _digest(path) == written[path.name]}

    def _refuse_foreign(self, names: Iterable[str], own: set[str]) -> None:
        foreign = [name for name in names if name not in own and not _is_empty(self.folder / name)]
        if foreign and not self.force:
            raise InputError(
                f"{self.folder} holds {listed(foreign)}, which `methylod {self.command}` did not write or "
                f"which changed since. {_REMEDY.format('them' if foreign[1:] else 'it')}"
            )

    @contextmanager
    def _replacing(self, stage: Path) -> Iterator[None]:
        """Another run, or the user, may have written here during the work."""
        written = {path.name: _digest(path) for path in sorted(stage.iterdir())}
        with _locked(self.folder):
            own, record = self._own(), read_record(self.folder)
            self._refuse_foreign(written, own)
            (stage / RECORD).write_text(json.dumps(record | {self.command: written}, indent=1))
            yield
            inputs = {Path(source).resolve() for source in self.inputs if source is not None}
            for name in sorted({*own, *record.get(self.command, ())} - set(written)):
                if name in own and (self.folder / name).resolve() not in inputs:
                    (self.folder / name).unlink()
                elif (self.folder / name).exists():
                    logging.getLogger("methylod").warning("Kept %s, which is of an earlier run.", name)

    def staged(self) -> AbstractContextManager[Path]:
        """An empty folder, whose files replace all of this command's earlier ones once they are complete."""
        return staged(self.folder, self._replacing)
