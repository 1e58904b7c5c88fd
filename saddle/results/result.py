"""The answer for both players."""

import io
import json
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from saddle.certify.certificate import Certificate
from saddle.errors import SaddleError, did_you_mean
from saddle.ir.arrays import Array
from saddle.results.files import write_atomically
from saddle.runtime.plain import plain

FORMAT_VERSION = 1
SUFFIXES = (".npz", ".json")
# No variable or output can have this name.
SUMMARY_KEY = "saddle.json"


@dataclass(frozen=True, eq=False)
class Result:
    """`result[name]` is a variable or an output. `run` holds the seed and overrides that reproduce the solve."""

    status: str
    message: str
    value: float | None = None
    residual: float | None = None
    gap: float | None = None
    iterations: int = 0
    method: str | None = None
    accelerated: bool = False
    variables: dict[str, Array] = field(default_factory=dict, repr=False)
    outputs: dict[str, Array] = field(default_factory=dict, repr=False)
    history: Array | None = field(default=None, repr=False)
    seconds: dict[str, float] = field(default_factory=dict, repr=False)
    certificate: Certificate | None = field(default=None, repr=False)
    run: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def solved(self) -> bool:
        return self.status in ("optimal", "stationary")

    def __getitem__(self, name: str) -> Array:
        arrays = self.variables | self.outputs
        if name not in arrays:
            hint = did_you_mean(name, [*arrays]) or f"it has {', '.join(arrays) or 'none'}"
            raise KeyError(f"the result has no variable or output `{name}`; {hint}")
        return arrays[name]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        found = {name: value for name, value in vars(self).items() if name not in ("run", "history")}
        return plain(found | {"certificate": self.certificate and self.certificate.to_dict()})

    def save(self, path: str | PathLike[str]) -> None:
        """Writes every array whole, with the summary, as .npz or .json."""
        path = Path(path)
        check_suffix(path)
        summary = self.to_dict() | {"format": FORMAT_VERSION, "run": self.run}
        if path.suffix.lower() == ".json":
            whole = {kind: {n: plain(a) for n, a in getattr(self, kind).items()} for kind in ("variables", "outputs")}
            write_atomically(path, json.dumps(summary | whole, ensure_ascii=False).encode())
            return
        summary |= {"variables": list(self.variables), "outputs": list(self.outputs)}
        contents = io.BytesIO()
        # `np.savez` would mistake a variable called `file` for its own argument.
        with ZipFile(contents, "w") as archive:
            for name, array in (self.variables | self.outputs | {SUMMARY_KEY: np.array(json.dumps(summary))}).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        write_atomically(path, contents.getvalue())


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise SaddleError(f"cannot save a result as {path}", hint=f"the name must end in {' or '.join(SUFFIXES)}")
