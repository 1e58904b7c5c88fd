"""The bundled models."""

from pathlib import Path

from saddle.bundled import MODELS
from saddle.errors import SaddleError, did_you_mean
from saddle.results.files import write_atomically


def summaries() -> dict[str, str]:
    """Each model's name, with its opening comment line."""
    paths = sorted(MODELS.glob("*.saddle"))
    return {path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ") for path in paths}


def copy(name: str, folder: Path) -> list[Path]:
    """Copies a model and the files that it names. A file that differs from the bundled one is never replaced."""
    name, known = name.removesuffix(".saddle"), list(summaries())
    if name not in known:
        raise SaddleError(f"there is no example `{name}`", hint=did_you_mean(name, known) or f"try {', '.join(known)}")
    model = MODELS / f"{name}.saddle"
    text = model.read_text(encoding="utf-8")
    originals = [model, *(path for path in sorted(MODELS.iterdir()) if f'"{path.name}"' in text)]
    copies = {folder / path.name: path.read_bytes() for path in originals}
    for path, contents in copies.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != contents):
            raise SaddleError(f"{path} already exists and differs from the example's", hint="move it away first")
    for path, contents in copies.items():
        write_atomically(path, contents)
    return list(copies)
