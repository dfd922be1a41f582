"""Where methylod keeps files, and how it writes them without losing anything."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from methylod.errors import InputError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    """The per-user cache, which may not exist yet and may be read-only."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("METHYLOD_CACHE") or user_cache_path("methylod"))


def cache_entry(kind: str, described: PathLike) -> Path:
    """The place in the cache for what belongs to a path."""
    return cache_folder() / kind / hashlib.sha256(os.fsencode(described)).hexdigest()[:32]


def shipped(name: str, package: str = "data") -> Path:
    """A file that is installed with the package."""
    return Path(str(files(f"methylod.{package}") / name))


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike | None]) -> None:
    """Stop before any work if an output is one of the inputs, under any name."""
    sources = [Path(source) for source in inputs if source is not None and Path(source).exists()]
    for output in map(Path, outputs):
        if output.is_dir():
            raise InputError(f"The output {output} is a folder. Choose another output.")
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"The output {output} is also an input. Choose another output.")


@contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` once all of them are complete."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output folder {folder} is a file. Choose another output.")
    home = folder if folder.exists() else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".methylod-", dir=home) as scratch:
        stage = Path(scratch, "new")  # Unlike its parent, it has the user's usual permissions.
        stage.mkdir()
        yield stage
        finished = sorted(stage.iterdir())
        for path in finished:
            with path.open("rb+") as written:
                os.fsync(written.fileno())
        if folder.exists():
            with ExitStack() as moves:  # Once one file has moved, even an interrupt lets the rest follow.
                for path in finished:
                    # With a second name, a large old file is not freed between moves.
                    with suppress(OSError):
                        Path(scratch, f"old-{path.name}").hardlink_to(folder / path.name)
                    moves.callback(path.replace, folder / path.name)
        else:
            stage.rename(folder)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a path to write; it replaces `path` only if the block finishes."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path.parent) as stage:
        yield stage / path.name
