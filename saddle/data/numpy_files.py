"""Reads .npy and .npz files, never through pickle."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from saddle.data.dataset import Dataset, Selection, listing, suggest
from saddle.data.values import from_array, from_columns
from saddle.errors import SaddleError


def read_numpy(path: Path, selection: Selection) -> Dataset:
    source = str(path)
    with path.open("rb") as file, _explaining_failures(path):
        array = np.load(file, allow_pickle=False)
        if not isinstance(array, np.ndarray):
            key = _choose_key(path, array.files, selection.key)
            array, source = np.asarray(array[key]), f"array `{key}` of {path}"
        elif selection.key is not None:
            raise SaddleError(f"{path} holds one array, with no name", hint="leave out `key`")
    if array.dtype.names and array.ndim == 1:
        dataset = from_columns(source, [(name, array[name]) for name in array.dtype.names], selection)
    elif selection.names:
        raise SaddleError(f"{source} has no column names", hint="index it in the model instead, as in `A[:, 0]`")
    else:
        dataset = from_array(source, array)
    return replace(dataset, values=np.asarray(dataset.values, order="C"))


def _choose_key(path: Path, keys: Sequence[str], key: str | None) -> str:
    if not keys:
        raise SaddleError(f"{path} holds no arrays")
    if key is None and len(keys) > 1:
        raise SaddleError(
            f"{path} holds {len(keys)} arrays: {listing(keys)}", hint=f'pick one, as in `key "{keys[0]}"`'
        )
    if key is not None and key not in keys:
        raise SaddleError(f"{path} has no array `{key}`", hint=suggest(key, keys, "arrays"))
    return keys[0] if key is None else key


@contextmanager
def _explaining_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except SaddleError:
        raise
    except MemoryError:
        raise SaddleError(f"the array in {path} does not fit in memory") from None
    except Exception as error:  # damage surfaces as any of a dozen types, from zipfile, zlib, tokenize and NumPy
        if "Object arrays" in str(error):
            message = f"{path} holds pickled Python objects, which could run code and are never loaded"
            raise SaddleError(message, hint="save it after `.astype(float)`, or `.astype(str)` for labels") from None
        hint = "write it again with `numpy.save` or `numpy.savez`"
        raise SaddleError(f"{path} is corrupt, or is not a NumPy file", hint=hint) from error
