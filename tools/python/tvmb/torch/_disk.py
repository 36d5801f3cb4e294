"""A bounded folder of archives, which any number of processes may use at once.

An archive appears whole, by a rename, and its members carry checksums. Whatever goes wrong with the
folder or a file costs a compilation and no more.
"""

import os
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tvmb._error import Error

MOST_BYTES = 64 * 2**20  # a thousand graphs the size of BERT's
_SUFFIX = ".tvmb-graph"
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, Error)

T = TypeVar("T")


def private_folder() -> Path | None:
    """None if there is to be no cache. An entry holds code, so only its user may write there."""
    try:
        chosen = os.environ.get("TVMB_CACHE_DIR")
        if chosen is None:
            home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            chosen = f"{home}/tvmb/graphs"
        if not chosen:
            return None
        folder = Path(chosen)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        facts = folder.stat()
    except (OSError, RuntimeError):
        return None
    shared = facts.st_uid != os.geteuid() or facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return None if shared else folder


def load(folder: Path, key: str, read: Callable[[Path], T]) -> T | None:
    """`read` gets a folder with the files that were stored, which lasts until it returns."""
    path = folder / f"{key}{_SUFFIX}"
    with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        with tempfile.TemporaryDirectory() as files:
            archive.extractall(files)
            found = read(Path(files))
        with suppress(OSError):
            os.utime(path)
        return found
    return None


def store(folder: Path, key: str, write: Callable[[Path], None]) -> None:
    """`write` gets an empty folder to fill."""
    with suppress(OSError, Error), tempfile.TemporaryDirectory() as files:
        write(Path(files))
        # With the suffix, what a killed process leaves behind is evicted in its turn.
        descriptor, partial = tempfile.mkstemp(_SUFFIX, "partial-", folder)
        with (
            os.fdopen(descriptor, "wb") as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for member in Path(files).iterdir():
                archive.write(member, member.name)
        Path(partial).replace(folder / f"{key}{_SUFFIX}")
    _evict(folder)


def _evict(folder: Path) -> None:
    """Keeps the archives that were last used."""
    archives = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            facts = path.stat()
            archives.append((facts.st_mtime_ns, facts.st_size, path))
    room = MOST_BYTES
    for _, size, path in sorted(archives, reverse=True):
        if size <= room:
            room -= size
        else:
            with suppress(OSError):
                path.unlink()
