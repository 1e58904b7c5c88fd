"""Expressions that use every function and operator, each beside its meaning in plain torch.

A reference's parameters name its variables, and a variable's first letter gives its shape.
"""

import inspect
import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

import saddle
from saddle.codegen.emitter import Emitter, Scope
from saddle.codegen.library import library, names_used
from saddle.execute import load
from saddle.ir.leaves import name_of
from saddle.syntax.statements import lower

SHAPES = {
    **{"s": (), "t": (), "u": (3,), "v": (3,), "w": (2,), "c": (2, 1), "r": (1, 3)},
    **{"M": (2, 3), "N": (3, 2), "S": (3, 3), "R": (3, 3), "T": (2, 2, 3), "U": (2, 1, 3, 2), "F": (2, 2, 2)},
}
_random = np.random.default_rng(0)
DATA = {
    "A": _random.normal(size=(4, 3)),
    "B": _random.normal(size=(3, 3)),
    "K": _random.normal(size=(2, 2, 2, 2)),
    "k": _random.normal(size=3),
    "q": np.array([0.2, 0.5, 0.3]),
}
A, B, K, k, q = map(torch.tensor, DATA.values())
EYE = torch.eye(3, dtype=torch.float64)


@dataclass(frozen=True)
class Case:
    """`positive` asks for arguments inside the domain: positive entries, and matrices with a heavy diagonal."""

    text: str
    reference: object
    positive: bool = False

    @property
    def names(self):
        return list(inspect.signature(self.reference).parameters)

    def lowered(self, constraints=""):
        return lowered(self.text, {name: SHAPES[name] for name in self.names}, DATA, constraints)

    def point(self, random):
        arrays = {name: random.normal(size=SHAPES[name]) for name in self.names}
        if self.positive:
            arrays = {n: 0.2 + abs(np.tanh(a)) + (3 * np.eye(3) if n in "SR" else 0) for n, a in arrays.items()}
        return {name: np.asarray(array) for name, array in arrays.items()}

    def __repr__(self):
        return self.text


def problem_of(text, inputs=None):
    model = saddle.parse(text)
    return lower(model._tree, model.source, None, inputs or {}, 0)


def lowered(text, shapes, data, constraints=""):
    """A problem in the variables of `shapes`, and the node of the expression `text`."""
    shapes = shapes or {"s": ()}
    lines = [f"param {name} = 0" for name in data]
    lines += [f"var {name}{list(shape) or ''}" for name, shape in shapes.items()]
    lines += [f"min {', '.join(shapes)} {' + '.join(f'sum({name})' for name in shapes)}"]
    problem = problem_of("\n".join([*lines, constraints and f"s.t. {constraints}", f"output result = {text}"]), data)
    return problem, problem.outputs["result"]


def generated(problem, roots, dtype=torch.float64):
    """The torch code that a solver would have for `roots`, as a function of the problem's variables."""
    emitter = Emitter(problem.values, problem.notation)
    names = {variable: emitter.name_for(variable, name_of(variable)) for variable in problem.outer}
    scope = Scope(emitter, roots, names)
    results = [scope.code(root) for root in roots]
    body = "\n    ".join([*scope.lines, f"return [{', '.join(results)}]"])
    source = "\n".join([*emitter.top, f"def function({', '.join(names.values())}):\n    {body}"])
    namespace = dict(load(library(names_used(source) | {"as_tensors"}), ""))
    namespace |= {"data": namespace["as_tensors"](emitter.arrays, dtype, "cpu"), "dtype": dtype, "device": "cpu"}
    exec(source, namespace)
    return namespace["function"]


def softplus(x):
    return torch.logaddexp(x, torch.zeros_like(x))


def huber(x, width):
    return torch.where(x.abs() <= width, x * x / 2, width * (x.abs() - width / 2))


def grad2d(U):
    return torch.stack([torch.diff(U, dim=0, append=U[-1:]), torch.diff(U, dim=1, append=U[:, -1:])])


def symmetrize(F):
    return sum(F.permute(order) for order in itertools.permutations(range(F.ndim))) / math.factorial(F.ndim)


ENTRYWISE = {
    "exp({})": torch.exp,
    "abs({})": torch.abs,
    "sin({})": torch.sin,
    "cos({})": torch.cos,
    "tanh({})": torch.tanh,
    "sigmoid({})": torch.sigmoid,
    "softplus({})": softplus,
    "relu({})": torch.relu,
    "huber({}, 0.6)": lambda x: huber(x, 0.6),
    "-{}^2": lambda x: -x * x,
    "{}^3": lambda x: x * x * x,
    "relu({})^2": lambda x: x.relu() ** 2,
    "relu({})^1.5": lambda x: x.relu() ** 1.5,
    "abs({})^2.5": lambda x: x.abs() ** 2.5,
    "2^{}": torch.exp2,
    "log(1 + exp({}))": softplus,
    "1 / (1 + exp(-{}))": torch.sigmoid,
    "exp({0}) / (1 + exp({0}))": torch.sigmoid,
    "log(sigmoid({}))": functional.logsigmoid,
    "log(1 - sigmoid({}))": lambda x: functional.logsigmoid(-x),
    "log(exp({0}) + exp(-{0}))": lambda x: torch.logaddexp(x, -x),
    "log(2 * exp({}))": lambda x: x + math.log(2),
    "log(1 + {}^2)": lambda x: torch.log1p(x * x),
}
REDUCTIONS = {
    "sum({})": torch.sum,
    "mean({})": torch.mean,
    "max({})": torch.amax,
    "min({})": torch.amin,
    "sumsq({})": lambda x, axes: (x * x).sum(axes),
    "norm({})": lambda x, axes: (x * x).sum(axes).sqrt(),
    "norm1({})": lambda x, axes: x.abs().sum(axes),
    "norminf({})": lambda x, axes: x.abs().amax(axes),
    "logsumexp({})": torch.logsumexp,
    "softmax({})": lambda x, axes: (x - x.logsumexp(axes, keepdim=True)).exp(),
    "log(softmax({}))": lambda x, axes: x - x.logsumexp(axes, keepdim=True),
    "norm({})^3": lambda x, axes: (x * x).sum(axes) ** 1.5,
    "sqrt(sumsq({}) + 0.1)": lambda x, axes: ((x * x).sum(axes) + 0.1).sqrt(),
    "exp(-sumsq({}))": lambda x, axes: (-(x * x).sum(axes)).exp(),
}


def _entrywise(template, f):
    return [Case(template.format("s"), lambda s: f(s)), Case(template.format("(M - k)"), lambda M: f(M - k))]


def _reduced(template, f):
    return [
        Case(template.format("s"), lambda s: f(s, ())),
        Case(template.format("M"), lambda M: f(M, (0, 1))),
        Case(template.format("M, axis=0"), lambda M: f(M, 0)),
        Case(template.format("T, axis=-2"), lambda T: f(T, 1)),
        Case(template.format("c, axis=1"), lambda c: f(c, 1)),
    ]


CASES = [
    *(case for item in ENTRYWISE.items() for case in _entrywise(*item)),
    *(case for item in REDUCTIONS.items() for case in _reduced(*item)),
    Case("log(M)", lambda M: M.log(), True),
    Case("sqrt(u)", lambda u: u.sqrt(), True),
    Case("u^1.5", lambda u: u**1.5, True),
    Case("u^-2", lambda u: u**-2, True),
    Case("u^0.1", lambda u: u**0.1, True),
    Case("u^v", lambda u, v: u**v, True),
    Case("M^[1, 2, 0.5]", lambda M: M ** torch.tensor([1, 2, 0.5]), True),
    Case("1 / u", lambda u: 1 / u, True),
    Case("M / u / 3", lambda M, u: M / u / 3, True),
    Case("k / (u * v)", lambda u, v: k / (u * v), True),
    Case("log(mean(exp(M), axis=1))", lambda M: M.exp().mean(1).log()),
    Case("log(1 + sum(exp(u)))", lambda u: u.exp().sum().log1p()),
    Case("log(sigmoid(u) + 1e-3)", lambda u: (u.sigmoid() + 1e-3).log()),
    Case("sqrt(sumsq(u) + 1)^2", lambda u: u @ u + 1),
    Case("(N @ N' - B)^2", lambda N: (N @ N.T - B) ** 2),
    Case("sqrt(u^2 + (u - v)^2 + (B @ v)^2 + 0.1)", lambda u, v: (u**2 + (u - v) ** 2 + (B @ v) ** 2 + 0.1).sqrt()),
    Case("cos(u^2 + s^2)", lambda u, s: (u**2 + s**2).cos()),
    Case("cos(sumsq(s + 0 * k))", lambda s: (3 * s**2).cos()),
    Case("B @ u - u[::-1] + u", lambda u: B @ u - u.flip(0) + u),
    Case("A @ S @ A'", lambda S: A @ S @ A.T),
    Case("N' @ (B @ N)", lambda N: N.T @ B @ N),
    Case("B' @ diag(u) @ B", lambda u: B.T @ u.diag() @ B),
    Case("huber(s, q)", lambda s: huber(s, q)),
    Case("maximum(M, u)", lambda M, u: torch.maximum(M, u)),
    Case("maximum(0.1, u)", lambda u: u.clamp_min(0.1)),
    Case("minimum(c, r)", lambda c, r: torch.minimum(c, r)),
    Case("minimum(s, k)", lambda s: torch.minimum(s, k)),
    # Arithmetic and broadcasting
    Case("c + r", lambda c, r: c + r),
    Case("c * r", lambda c, r: c * r),
    Case("T * u - s", lambda T, u, s: T * u - s),
    Case("s * S", lambda s, S: s * S),
    Case("S + S'", lambda S: S + S.T),
    Case("S - 2 * R + B", lambda S, R: S - 2 * R + B),
    Case("u - (v - k) - -u", lambda u, v: u - (v - k) + u),
    Case("-(2 * u) * -(k * v) ** 2", lambda u, v: 2 * u * (k * v) ** 2),
    Case("u * (B @ u)", lambda u: u * (B @ u)),
    Case("sin(u) * cos(v + u)", lambda u, v: u.sin() * (u + v).cos()),
    Case("s * ones(2, 3) + zeros(3)", lambda s: s.expand(2, 3)),
    Case("<M, N'>", lambda M, N: (M * N.T).sum()),
    Case("<u, k>", lambda u: u @ k),
    # Matrix products
    Case("u' @ v", lambda u, v: u @ v),
    Case("A @ u", lambda u: A @ u),
    Case("u @ A'", lambda u: A @ u),
    Case("[1, -2, 3, 0] * (A @ (k * u))", lambda u: torch.tensor([1, -2, 3, 0]) * (A @ (k * u))),
    Case("A @ N", lambda N: A @ N),
    Case("M @ B", lambda M: M @ B),
    Case("k @ N", lambda N: k @ N),
    Case("M @ k", lambda M: M @ k),
    Case("A @ tanh(N)", lambda N: A @ N.tanh()),
    Case("sin(u) @ B", lambda u: u.sin() @ B),
    Case("M @ u", lambda M, u: M @ u),
    Case("w @ M", lambda w, M: w @ M),
    Case("M @ N", lambda M, N: M @ N),
    Case("M @ M'", lambda M: M @ M.T),
    Case("M' @ M", lambda M: M.T @ M),
    Case("sin(M) @ sin(M)'", lambda M: M.sin() @ M.sin().T),
    Case("S @ S", lambda S: S @ S),
    Case("T @ u", lambda T, u: T @ u),
    Case("sin(F) @ sin(w)", lambda F, w: F.sin() @ w.sin()),
    Case("w @ T", lambda w, T: w @ T),
    Case("T @ N", lambda T, N: T @ N),
    Case("N @ T", lambda T, N: N @ T),
    Case("T @ U", lambda T, U: T @ U),
    Case("T' @ w", lambda T, w: T.mT @ w),
    Case("K @ w", lambda w: K @ w),
    Case("w @ K", lambda w: w @ K),
    Case("K @ F", lambda F: K @ F),
    Case("T @ B", lambda T: T @ B),
    Case("k @ U", lambda U: k @ U),
    # Indexing
    Case("u[-1]", lambda u: u[-1]),
    Case("(s * log(M + u) - k)[1, ::2]", lambda s, M, u: (s * (M + u).log() - k)[1, ::2], True),
    Case("trace(sqrt(S) * B)", lambda S: (S.sqrt() * B).trace(), True),
    Case("M[1]", lambda M: M[1]),
    Case("M[:, 1:]", lambda M: M[:, 1:]),
    Case("T[1, :, ::2]", lambda T: T[1, :, ::2]),
    Case("u[::-1]", lambda u: u.flip(0)),
    Case("u[:, None] + w[None, :]", lambda u, w: u[:, None] + w[None, :]),
    Case("u[[0, 2, 0, -1]]", lambda u: u[[0, 2, 0, -1]]),
    Case("exp(u)[[[0, 0], [1, 0]]]", lambda u: u.exp()[torch.tensor([[0, 0], [1, 0]])]),
    Case("M[[0, 1, 1], [2, 0, 0]]", lambda M: M[[0, 1, 1], [2, 0, 0]]),
    Case("M[:, q > 0.25]", lambda M: M[:, q > 0.25]),
    Case("S[B < 0]", lambda S: S[B < 0]),
    Case("[s, 1, s * t]", lambda s, t: torch.stack([s, s**0, s * t])),
    Case("[[s, t], [2, s]]", lambda s, t: torch.stack([s, t, 2 * s**0, s]).reshape(2, 2)),
    # Probability
    Case("entropy(M)", lambda M: -(M * M.log()).sum(), True),
    Case("kl(M, q)", lambda M: (M * (M / q).log()).sum(), True),
    Case("kl(u, v)", lambda u, v: (u * (u / v).log()).sum(), True),
    Case("kl(q, v)", lambda v: (q * (q / v).log()).sum(), True),
    Case("cross_entropy(u, 1)", lambda u: -u.log_softmax(0)[1]),
    Case("cross_entropy(A @ S, [2, 0, 1, 0])", lambda S: -(A @ S).log_softmax(1)[range(4), [2, 0, 1, 0]]),
    Case("group_mean(u, [5, -1, 5])", lambda u: torch.stack([u[1], (u[0] + u[2]) / 2])),
    Case("group_mean(sin(u), [5, -1, 5])", lambda u: torch.stack([u[1].sin(), u[::2].sin().mean()])),
    # Matrices
    Case("trace(S)", lambda S: S.trace()),
    Case("trace(M @ N)", lambda M, N: (M @ N).trace()),
    Case("diag(u)", lambda u: u.diag()),
    Case("diag(S)", lambda S: S.diag()),
    Case("inv(S)", lambda S: S.inverse(), True),
    Case("inv(S + 4 * eye(3))", lambda S: (S + 4 * EYE).inverse(), True),
    Case("logdet(S)", lambda S: S.det().log(), True),
    Case("logdet(S + 4 * eye(3))", lambda S: (S + 4 * EYE).det().log(), True),
    Case("logdet(eye(3) + N @ N')", lambda N: (EYE + N @ N.T).det().log()),
    Case("nuclear(M)", lambda M: torch.linalg.matrix_norm(M, "nuc")),
    Case("lambda_max(S)", lambda S: torch.linalg.eigvalsh((S + S.T) / 2)[-1]),
    Case("outer(u, u)", lambda u: torch.outer(u, u)),
    Case("outer(u, w, M)", lambda u, w, M: torch.einsum("a,b,cd->abcd", u, w, M)),
    Case("quad(u, B)", lambda u: u @ B @ u),
    Case("quad(sin(u), B)", lambda u: u.sin() @ B @ u.sin()),
    Case("quad(u, S)", lambda u, S: u @ S @ u),
    Case("cov(N)", lambda N: torch.cov(N.T)),
    Case("cov(u)", lambda u: u.var()),
    # Shapes and tensors
    Case("reshape(M', [-1, 3])", lambda M: M.T.reshape(2, 3)),
    Case("stack([u, sin(v), k], axis=1)", lambda u, v: torch.stack([u, v.sin(), k], 1)),
    Case("concat([u, s, w, u])", lambda u, s, w: torch.cat([u, s[None], w, u])),
    Case("concat([M, c], axis=-1)", lambda M, c: torch.cat([M, c], 1)),
    Case("diff(u)", lambda u: u.diff()),
    Case("diff(S, axis=0)", lambda S: S.diff(dim=0)),
    Case("grad2d(M)", lambda M: grad2d(M)),
    Case("form(K, w)", lambda w: torch.einsum("abcd,a,b,c,d", K, w, w, w, w)),
    Case("form(F, w)", lambda F, w: torch.einsum("abc,a,b,c", F, w, w, w)),
    Case("symmetrize(S)", lambda S: symmetrize(S)),
    Case("symmetrize(F)", lambda F: symmetrize(F)),
    Case("u * arange(3) * pi", lambda u: u * torch.arange(3) * math.pi),
]

# These have no derivative.
READOUTS = [
    Case("standardize(N)", lambda N: (N - N.mean(0)) / N.std(0)),
    Case("standardize(concat([N, 0.1 * ones(3, 1)], axis=1))[:, 2]", lambda N: 0 * N[:, 0]),
    Case("rank1(outer(u, u, u))", lambda u: u / u.norm()),
    Case("rank1(outer(u, u, u, u))", lambda u: u / u.norm() * u[u.abs().argmax()].sign()),
    Case("rank1(S @ S')", lambda S: (top := torch.linalg.svd(S).U[:, 0]) * top[top.abs().argmax()].sign()),
    Case("(u < v) + 2 * (u >= 0) + 4 * (0 < v <= 1)", lambda u, v: (u < v) + 2 * (u >= 0) + 4 * ((v > 0) & (v <= 1))),
    Case("(u > k) + (u == u) + (u != u)", lambda u: (u > k) + 1),
    Case("u + k / q + q^k", lambda u: u + k / q + q**k),
]

# Each with the mean and variance of its entries.
DRAWS = {"randn(200, 100)": (0, 1), "rand(20000)": (1 / 2, 1 / 12), "randint(4, 20000)": (3 / 2, 5 / 4)}
