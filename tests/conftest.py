import json
from dataclasses import dataclass

import numpy as np
import pytest

from saddle.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, after writing `model` to model.saddle."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, model=None):
        if model is not None:
            (tmp_path / "model.saddle").write_text(model, encoding="utf-8")
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def table():
    """Correlated features on very different scales, with noisy labels."""
    random = np.random.default_rng(7)
    plain = random.standard_normal((300, 6)) @ (np.eye(6) + 0.4)
    labels = np.sign(plain @ random.standard_normal(6) + 2 * random.standard_normal(300))
    return {"A": plain * [1e-2, 1, 1, 10, 300, 1e4] + [0, 5, 0, 0, 900, 0], "b": labels}
