"""A solver as a file that runs with torch and numpy alone."""

import io
from typing import Any

import numpy as np

from saddle.codegen.library import library, names_used
from saddle.codegen.solver import Solver
from saddle.ir.arrays import Array

# Up to this many numbers are written into the script. More go into a file beside it.
MOST_INLINE_ENTRIES = 100_000

_HEADER = '''"""A solver written by `saddle compile`.

Run it to print the solution as JSON, or import it and call `solve()`. The method comes first; the model itself starts
at `build`.
"""

'''
_FOOTER = '''

# The certified steps. They hold for this data only: for other data, compile the model again.
STEPS = Steps(
{steps})


def solve(tol={tol!r}, max_iter={max_iter}, time_limit=math.inf, device="cpu", dtype=torch.{dtype}):
    """Returns a Solution, whose variables and outputs are NumPy arrays."""
    game = build(as_tensors(stored_arrays(), dtype, device), dtype, device)
    return run(game, METHOD, STEPS, tol, max_iter, time_limit)


def stored_arrays():
    return {arrays}


if __name__ == "__main__":
    sys.exit(command_line(solve))
'''


def script(solver: Solver, steps: dict[str, Any], defaults: dict[str, Any], data_name: str) -> tuple[str, bytes]:
    """The script, and the contents of the .npz file `data_name`, which are empty if it needs none."""
    archive, needed = io.BytesIO(), names_used(solver.model + _FOOTER) | {"np"}
    if solver.entries <= MOST_INLINE_ENTRIES:
        entries = "".join(f'        "{name}": {_literal(array)},\n' for name, array in solver.arrays.items())
        arrays = f"{{\n{entries}    }}"
    else:
        np.savez(archive, *solver.arrays.values())
        arrays = f"load_arrays(Path(__file__).with_name({data_name!a}), {list(solver.arrays)})"
        needed |= {"load_arrays"}
    listed = "".join(f"    {name}={value!r},\n" for name, value in steps.items())
    footer = _FOOTER.format(steps=listed, arrays=arrays, **defaults)
    return f"{_HEADER}{library(needed)}\n\n{solver.model}{footer}", archive.getvalue()


def _literal(array: Array) -> str:
    rows = array.reshape(-1, array.shape[-1]).tolist() if array.ndim > 1 else [array.ravel().tolist()]
    lines = [", ".join(map(repr, row[start : start + 100])) for row in rows for start in range(0, len(row), 100)]
    numbers = ",\n            ".join(lines).replace("inf", "np.inf").replace("nan", "np.nan")
    if not array.ndim:
        return f"np.array({numbers})"
    listed = f"np.array([\n            {numbers},\n        ])" if lines[1:] else f"np.array([{numbers}])"
    return listed if array.ndim == 1 else f"{listed}.reshape{array.shape}"
