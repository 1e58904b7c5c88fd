"""Every function and operator gives the value and gradient that plain torch and autograd do."""

import re

import numpy as np
import pytest
import torch
from atom_cases import CASES, DRAWS, ENTRYWISE, READOUTS, REDUCTIONS, generated, lowered

from saddle.atoms.functions import FUNCTIONS
from saddle.atoms.gradients import gradients
from saddle.plan import Clock

TOLERANCES = {torch.float64: 1e-10, torch.float32: 3e-4}


@pytest.fixture(autouse=True)
def _as_in_the_compiler():
    with Clock().stage("test"):
        yield


def assert_close(found, expected, tolerance):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * min(np.abs(expected).max(), 1) + 1e-30)


def assert_agrees(problem, node, reference, arrays, differentiable=True, floor=0.0):
    """Compares the NumPy value and gradient, and the generated ones in both precisions, with the reference's."""
    inputs = [torch.tensor(array, requires_grad=differentiable) for array in arrays]
    expected, roots = [reference(*inputs).double()], [node]
    if differentiable:
        weight = np.random.default_rng(1).normal(size=node.shape)
        expected += torch.autograd.grad(expected[0], inputs, torch.tensor(weight))
        roots += gradients([(node, problem.values.constant("weight", weight))], problem.outer)
    values = problem.values.at(dict(zip(problem.outer, arrays, strict=True)))
    results = [(torch.float64, [values[root] for root in roots])]
    for dtype in TOLERANCES:
        outputs = generated(problem, roots, dtype)(*(torch.tensor(array).to(dtype) for array in arrays))
        assert {output.dtype for output in outputs} == {dtype}
        results.append((dtype, outputs))
    for dtype, outputs in results:
        for found, wanted in zip(outputs, expected, strict=True):
            assert_close(np.asarray(found) + floor, wanted.detach() + floor, TOLERANCES[dtype])


def test_every_function_has_a_case():
    texts = [*(case.text for case in CASES + READOUTS), *DRAWS]
    assert set(FUNCTIONS) <= {name for text in texts for name in re.findall(r"(\w+)\(", text)}


@pytest.mark.parametrize("case", CASES + READOUTS, ids=repr)
def test_value_and_gradient(case):
    point = case.point(np.random.default_rng(2))
    assert_agrees(*case.lowered(), case.reference, list(point.values()), case in CASES, floor=0.01)


@pytest.mark.parametrize("text", DRAWS)
def test_random_constants_have_their_distribution(text):
    problem, node = lowered(text, {}, {})
    assert (problem.values[node].mean(), problem.values[node].var()) == pytest.approx(DRAWS[text], abs=0.03)


@pytest.mark.parametrize("template", [each for each in ENTRYWISE if each not in ("exp({})", "2^{}")])
def test_extreme_entries(template):
    sizes = np.array([2.0**-60, 2.0**-20, 19, 41, 100, 800, 2.0**40])
    problem, node = lowered(template.format("x"), {"x": (14,)}, {})
    assert_agrees(problem, node, ENTRYWISE[template], [np.concatenate([sizes, -sizes])], floor=1.0)


@pytest.mark.parametrize("template", ["logsumexp({})", "softmax({})", "log(softmax({}))"])
def test_extreme_logits(template):
    logits = np.array([[1000.0, -1000, 999], [-800, -801, -1e30], [0, 1e-30, 0]])
    problem, node = lowered(template.format("X, axis=1"), {"X": (3, 3)}, {})
    assert_agrees(problem, node, lambda X: REDUCTIONS[template](X, 1), [logits], floor=1.0)


@pytest.mark.parametrize("text", ["softplus(x)", "sigmoid(x)", "-log(1 - sigmoid(x))"])
def test_tails_keep_their_relative_accuracy(text):
    x = np.array([-40.0, -60.0, -600.0])
    problem, node = lowered(text, {"x": (3,)}, {})
    roots = [node, *gradients([(node, problem.values.constant("one", 1.0))], problem.outer)]
    for found in generated(problem, roots)(torch.tensor(x)):
        np.testing.assert_allclose(found, np.exp(x), rtol=1e-12)


def test_entropy_is_finite_at_zero():
    problem, node = lowered("[entropy(p), kl(p, [0, 0.25, 0.75])]", {"p": (3,)}, {})
    p = np.array([0, 0.5, 0.5])
    assert_agrees(problem, node, lambda _: torch.tensor([2, 2 / 3**0.5], dtype=float).log(), [p], differentiable=False)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("rows", "columns"), [(2003, 101), (2, 100_001)])
@pytest.mark.parametrize("text", ["A @ x", "x[::1] @ A'", "z @ A", "A[:, ::-1] @ x"])
def test_large_matrix_vector_products(text, rows, columns, order, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    random, name = np.random.default_rng(0), "z" if "z" in text else "x"
    matrix = np.asarray(random.normal(size=(rows, columns)) / 100, order=order)
    vector = random.normal(size=rows if name == "z" else columns)
    applied = torch.tensor((matrix.T if name == "z" else matrix[:, ::-1] if "-1" in text else matrix).copy())
    problem, node = lowered(text, {name: vector.shape}, {"A": matrix})
    assert_agrees(problem, node, lambda each: applied @ each, [vector])
