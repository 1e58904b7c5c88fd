"""Saved results, and what `verify` makes of honest and of edited ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from test_solve import CLOSED_FORMS, ROBUST

import saddle
from saddle.results import stored

STORED = Path(__file__).parent / "stored"
MODEL = """
data v[n] = "v.csv"
param weight = 1
var p[n]
min x max p  weight * cos(x) + <(x - v)^2, p> - sumsq([1, 2, 3] * p) - sum(p^4)
s.t. -4 <= x <= 4, p in simplex
output shifted = x + 1
"""


def failures(verification):
    return {check.name: check.detail for check in verification.checks if not check.passed}


@pytest.mark.parametrize("options", [{}, {"method": "gda", "max_iter": 20}, {"method": "gdmax"}, {"dtype": "float32"}])
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_an_honest_result_verifies(tmp_path, name, options):
    model = saddle.parse(CLOSED_FORMS[name][0])
    path = tmp_path / ("result.json" if len(name) % 2 else "result.npz")
    model.solve(**options).save(path)
    assert failures(model.verify(path)) == {}


@pytest.mark.parametrize("K", [1e-8, 1e8])
def test_arrays_from_python_are_passed_again(tmp_path, table, K):
    model = saddle.parse(ROBUST.format("kl(p, 1/n)", ", norm(w) <= 0.1"))
    model.solve(**table, K=K, lam=np.float32(0.01)).save(tmp_path / "r.npz")
    assert failures(model.verify(tmp_path / "r.npz", **table)) == {}
    assert "`b` changed" in failures(model.verify(tmp_path / "r.npz", A=table["A"], b=-table["b"]))["data"]


def test_a_result_is_tied_to_the_numbers_that_were_solved(tmp_path):
    model, v = saddle.parse("data v[n]\nmin x sumsq(x - v)"), np.arange(20_000.0)
    result = model.solve(v=v)
    v *= 2
    result.save(tmp_path / "r.npz")
    assert "data" in failures(model.verify(tmp_path / "r.npz", v=v))
    assert failures(model.verify(tmp_path / "r.npz", v=v / 2)) == {}


@pytest.fixture
def saved(cli):
    Path("v.csv").write_text("1\n2\n4\n")
    assert cli("solve", "model.saddle", "-o", "r.json", "--set", "weight=80", "--seed", "5", model=MODEL).status == 0
    return Path("r.json")


def test_the_command_remembers_overrides_and_notices_changes(cli, saved):
    outcome = cli("verify", "model.saddle", saved, "--json")
    assert (outcome.status, outcome.json["verified"]) == (0, True)
    Path("v.csv").write_text("1.0\r\n2.0\r\n4.0\r\n")
    assert cli("verify", "model.saddle", saved).status == 0
    Path("v.csv").write_text("1\n2\n4.000001\n")
    outcome = cli("verify", "model.saddle", saved)
    assert (outcome.status, "`v` changed" in outcome.out) == (1, True)
    outcome = cli("verify", "model.saddle", saved, model=MODEL.replace("cos", "sin"))
    assert (outcome.status, "text has changed" in outcome.out) == (1, True)


@pytest.mark.parametrize(
    ("path", "edit", "check"),
    [
        ("value", lambda value: value * (1 + 1e-9), "value"),
        ("residual", lambda _: 1e-3, "residual"),
        ("status", lambda _: "optimal", "convexity"),
        ("variables.x", lambda x: x + 1e-3, "convergence"),
        ("variables.x", lambda _: 5, "feasibility"),
        ("variables.p", lambda p: [p[0] + 1e-6, *p[1:]], "feasibility"),
        ("variables.p", lambda p: p[1:], "feasibility"),
        ("outputs.shifted", lambda _: 0, "output shifted"),
        ("certificate.beta", lambda beta: beta / 2.001, "step rule"),
        ("certificate.beta_min", lambda least: least / 2, "step rule"),
        ("certificate.rho", lambda rho: rho * 3, "step rule"),
        ("certificate.level", lambda _: "regional", "level"),
        ("certificate.constants.L", lambda L: L * 0.99, "constants"),
        ("certificate.constants.gamma", lambda gamma: gamma * 1.01, "constants"),
        ("certificate.beta", lambda _: None, "step rule"),
        ("certificate.contraction", lambda r: r / 2, "constants"),
        ("gap", lambda _: 0.0, "gap"),
        ("certificate.constants", lambda _: {}, "contents"),
    ],
)
def test_an_edit_fails_on_its_merits_even_with_a_new_checksum(saved, path, edit, check):
    summary = json.loads(saved.read_text())
    *parents, key = path.split(".")
    holder = summary
    for parent in parents:
        holder = holder[parent]
    holder[key] = edit(holder[key])
    saved.write_text(json.dumps(summary))
    model = saddle.load("model.saddle")
    assert "checksum" in failures(model.verify(saved))
    edited = stored.read(saved)
    stored.write(saved, edited.summary, edited.arrays)
    found = failures(model.verify(saved))
    assert check in found
    assert "checksum" not in found


@pytest.mark.parametrize("contents", [b"", b"[1]", b"{}", b"PK\x03\x04 cut short", b"\xff\xfe"])
@pytest.mark.parametrize("name", ["r.json", "r.npz"])
def test_a_file_that_is_no_result_is_refused(cli, name, contents):
    Path(name).write_bytes(contents)
    outcome = cli("verify", "model.saddle", name, model="min x x^2")
    assert (outcome.status, "is not a saved result" in outcome.err) == (2, True)


def test_a_result_moves_with_its_data(cli):
    Path("run").mkdir()
    Path("run/other.csv").write_text("0\n1\n3\n")
    cli("solve", "model.saddle", "--data", "v=run/other.csv", "-o", "run/r.npz", model=MODEL)
    shutil.move("run", "moved")
    assert cli("verify", "model.saddle", "moved/r.npz").status == 0


@pytest.mark.parametrize("name", ["format1.npz", "format1.json"])
def test_results_in_each_released_format_still_verify(name):
    assert failures(saddle.load(STORED / "model.saddle").verify(STORED / name)) == {}
    assert stored.read(STORED / name).arrays["x"] == pytest.approx(2.4)
