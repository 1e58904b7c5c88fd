"""Writing files without ever losing one."""

import os
from collections.abc import Iterable
from pathlib import Path

from saddle.errors import SaddleError


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        reason = "it is a folder" if path.is_dir() else f"{path.parent} is not a folder that can be written to"
        raise SaddleError(f"cannot write {path}: {reason}")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise SaddleError(f"{path} is an input of this model, so it will not be overwritten")


def write_atomically(path: Path, contents: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(contents)
        partial.replace(path)
    except OSError as error:
        raise SaddleError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if os.path.exists(partial):
            partial.unlink()
