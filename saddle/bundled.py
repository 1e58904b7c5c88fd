"""The folders that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds them inside the package, and a checkout beside it.
_HOME = _PACKAGE if (_PACKAGE / "grammar").is_dir() else _PACKAGE.parent

GRAMMAR = _HOME / "grammar" / "saddle.lark"
MODELS = _HOME / "models"
