"""Paths and file contents, as the extension takes them."""

import os
from typing import TypeAlias

from tvmb._error import Error

Path: TypeAlias = str | os.PathLike[str]
Bytes: TypeAlias = bytes | bytearray | memoryview


def encode_path(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error("a path cannot hold a null character")
    return encoded


def encode_source(source: Path | Bytes) -> tuple[bytes, bool]:
    """A file's content or its path, and whether it is the path."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), False
    return encode_path(source), True
