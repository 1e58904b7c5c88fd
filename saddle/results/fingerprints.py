"""Hashes that tie a saved result to its model and data."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from saddle.ir.arrays import Array

_SAMPLE = 4096


def of_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def of_array(array: Array) -> str:
    """Depends on the shape and the numbers, not on how they were stored."""
    digest = hashlib.sha256(repr(array.shape).encode())
    digest.update(np.ascontiguousarray(array, dtype="<f8").data)
    return digest.hexdigest()


def of_sample(array: Array) -> str:
    """A hash of at most a few thousand entries, which is cheap enough to take at every solve."""
    return of_array(array.flat[:: array.size // _SAMPLE | 1])


def of_result(summary: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    """A checksum of everything else in a saved result. It reveals an edit, but anyone can recompute it."""
    hashes = {name: of_array(np.where(np.isfinite(array), array, np.nan)) for name, array in arrays.items()}
    return of_text(
        json.dumps([{key: value for key, value in summary.items() if key != "checksum"}, hashes], sort_keys=True)
    )
