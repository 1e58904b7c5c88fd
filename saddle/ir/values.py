"""The arrays behind a model's constants, and evaluation in NumPy."""

from collections import ChainMap, Counter
from collections.abc import Mapping, MutableMapping

import numpy as np
from numpy.typing import ArrayLike

from saddle.ir.arrays import Array
from saddle.ir.expr import Expr, walk
from saddle.ir.leaves import Constant


class Values:
    """Evaluates expressions, each at most once."""

    def __init__(self, point: Mapping[Expr, Array] | None = None, constants: "Values | None" = None) -> None:
        self._constants: dict[Expr, Array] = constants._constants if constants else {}
        self._uses: Counter[str] = constants._uses if constants else Counter()
        self._varying = dict(point or {})

    def at(self, point: Mapping[Expr, Array]) -> "Values":
        """The same constants, with values for the variables too."""
        return Values(point, self)

    def constant(self, label: str, array: ArrayLike) -> Expr:
        """A new leaf that stands for `array`."""
        array = np.asarray(array)
        self._uses[label] += 1
        node = Expr(Constant(label, array.shape, self._uses[label]))
        self._constants[node] = array
        return node

    def entries(self) -> int:
        """How many numbers the named constants hold."""
        return sum(array.size for node, array in self._constants.items() if not node.args)

    def __getitem__(self, root: Expr) -> Array:
        if root not in self._memo(root):
            for node in walk([root], skip=ChainMap(self._constants, self._varying)):
                arrays = [self._memo(arg)[arg] for arg in node.args]
                self._memo(node)[node] = np.asarray(node.atom.evaluate(*arrays))
        return self._memo(root)[root]

    def _memo(self, node: Expr) -> MutableMapping[Expr, Array]:
        return self._varying if node.variables else self._constants
