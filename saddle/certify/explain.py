"""Where each number of a certificate comes from."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from saddle.analysis.budget import OutOfTime, budget
from saddle.analysis.compose import Composed, compose
from saddle.analysis.curvature import Hessian, nonlinear_nodes
from saddle.analysis.players import Player
from saddle.analysis.split import sum_of
from saddle.certify.certificate import Certificate
from saddle.certify.certifier import Certifier
from saddle.ir.bounds import Bounds
from saddle.ir.expr import Expr, walk
from saddle.ir.interval import Interval
from saddle.ir.leaves import name_of

_MOST_TERMS = 8
_MOST_RULES = 6
_ILLUSTRATION = "These numbers are for a region about the start. The run certifies its own, about best responses."


@dataclass(frozen=True)
class Source:
    """A term of the model, what it would make a constant if it stood alone, and the rules that show it."""

    term: str
    line: int
    bound: float
    rules: list[str]


@dataclass(frozen=True)
class Derivation:
    symbol: str
    value: float | None
    meaning: str
    sources: list[Source]


@dataclass(frozen=True)
class Explanation:
    constants: list[Derivation]
    inequality: list[str]
    limiting_term: str | None
    caveat: str | None = None


def explain(certifier: Certifier, certificate: Certificate) -> Explanation:
    """If tracing every term takes too long, only the inequality is explained."""
    with budget(certifier.structure.problem), suppress(OutOfTime):
        if certificate.level == "regional" and not certificate.region and (example := certifier.illustration()):
            return replace(_traced(certifier, example), caveat=_ILLUSTRATION)
        return _traced(certifier, certificate)
    return Explanation([], list(_inequality(certificate, bool(certifier.structure.g))), None)


def _traced(certifier: Certifier, certificate: Certificate) -> Explanation:
    structure, known, tracer = certifier.structure, certificate.constants, _Tracer(certifier, certificate)
    L = _leading([*tracer.own_terms(structure.x, upper=True), *tracer.couplings()])
    G = _leading(tracer.slope(g) for g in structure.g if g.variables)
    constants = [Derivation("L", known.L, "the most that the objective curves in x", L)]
    if structure.g:
        entropies = list(tracer.entropies())
        gamma = _leading([*tracer.own_terms(structure.y, upper=False), *entropies])
        unbounded = [
            Source(each.term, each.line, math.inf, ["`p log p` curves without bound at 0"]) for each in entropies
        ]
        L_Y = _leading([*tracer.own_terms(structure.y, upper=True), *unbounded])
        steepest = "any one entry of g" if tracer.entrywise else "g"
        constants += [
            Derivation("G", known.G, f"the steepest slope of {steepest}", G),
            Derivation("γ", known.gamma, "the least that l curves", gamma),
            Derivation("L_Y", known.L_Y, "the most that l curves", L_Y),
        ]
    return Explanation(constants, list(_inequality(certificate, bool(structure.g))), _limiting_term(certificate, L, G))


def _leading(sources: Iterable[Source]) -> list[Source]:
    return sorted(sources, key=lambda source: -source.bound)[:_MOST_TERMS]


def _shown(value: float | None) -> str:
    return "inf" if value is None else f"{0.0 if abs(value) < 1e-300 else value:.6g}"


def _range(interval: Interval) -> str:
    lo, hi = _shown(interval.hull().lo), _shown(interval.hull().hi)
    return f"is {lo}" if lo == hi else f"lies in [{lo}, {hi}]"


def _inequality(certificate: Certificate, has_dual: bool) -> Iterator[str]:
    beta, least, known = certificate.beta, certificate.beta_min, certificate.constants
    if beta is None or least is None:
        return
    L, G, gamma, r, rho = map(_shown, (known.L, known.G, known.gamma, certificate.contraction, certificate.rho))
    if not has_dual:
        yield f"β_min = L / 2 = {L} / 2"
    elif certificate.exact_dual:
        yield "r = 0, as the best response is exact"
        yield f"β_min = (L + G²/γ) / 2 = ({L} + {G}²/{gamma}) / 2"
    else:
        steps = f"{certificate.dual_steps} dual steps" if certificate.dual_steps > 1 else "a dual step"
        gap = _shown(1 - (certificate.contraction or 0.0))
        yield f"r = {r}, the share of the dual error that is left after {steps} of ρ = {rho}"
        yield f"β_min = (L + G²/γ · (1 + r)/(1 - r)) / 2 = ({L} + {G}²/{gamma} · (1 + {r})/{gap}) / 2"
    yield f"β > β_min {'holds' if beta > least else 'fails'}: {_shown(beta)} against {_shown(least)}"


def _limiting_term(certificate: Certificate, L: list[Source], G: list[Source]) -> str | None:
    if not certificate.beta_min or not (L or G):
        return None
    share, r = (certificate.constants.L or 0.0) / 2 / certificate.beta_min, certificate.contraction or 0.0
    if L and (share >= 0.5 or not G):
        return f"`{L[0].term}` on line {L[0].line}, through L, which makes up {share:.0%} of β_min"
    found = f"`{G[0].term}` on line {G[0].line}, through G²/γ, which makes up {1 - share:.0%} of β_min"
    return found if r < 0.5 else f"{found}; the slow dual step multiplies it by {_shown((1 + r) / (1 - r))}"


class _Tracer:
    """Bounds terms one at a time, and puts the facts that each bound used into words."""

    def __init__(self, certifier: Certifier, certificate: Certificate) -> None:
        self.structure, self.problem = certifier.structure, certifier.structure.problem
        self.entrywise = certificate.dual_norm == "l1"
        self.bounds = certifier.evidence(certificate.region)[0]
        self.dual_bounds = certifier.dual_bounds(certificate.region)
        # Bounds speak of composed functions, and users of the expressions that those came from.
        self._written = {compose(node): node for node in walk(self.structure.smooth_functions, constants=False)}

    def _text(self, node: Expr) -> str:
        return self.problem.notation.describe(self._written.get(node, node))

    def _source(self, term: str, node: Expr, bound: float, rules: Iterable[str]) -> Source:
        return Source(term, self.problem.place(node).line, bound + 0.0, list(dict.fromkeys(rules))[:_MOST_RULES])

    def own_terms(self, player: Player, upper: bool) -> Iterator[Source]:
        bounds = self.bounds if player is self.structure.x else self.dual_bounds
        for term in (term for term in player.terms if term.node.args):
            hessian = self._hessian(term.node, term.weight, player, bounds)
            bound, rules = hessian.upper() if upper else hessian.lower(), self._bends(term.node, term.weight, bounds)
            yield self._source(self._text(sum_of((term,))), term.node, bound, rules)

    def couplings(self) -> Iterator[Source]:
        for g, y in zip(self.structure.g, self.structure.y.variables, strict=True):
            if not g.affine:
                reach = f"{_range(self.bounds.entries(y))}, with an l1 norm of at most {_shown(self.bounds.l1(y))}"
                rules = [f"as a best response, `{name_of(y)}` {reach}", *self._bends(g, y, self.bounds)]
                bound = self._hessian(g, y, self.structure.x, self.bounds).upper()
                yield self._source(f"<{self._text(g)}, {name_of(y)}>", g, bound, rules)

    def _hessian(self, function: Expr, weight: Expr, player: Player, bounds: Bounds) -> Hessian:
        variables = [each for each in player.variables if each.variables <= function.variables]
        return Hessian(((function, weight),), variables, bounds)

    def _bends(self, function: Expr, weight: Expr, bounds: Bounds) -> Iterator[str]:
        for node, adjoint in nonlinear_nodes(((function, weight),)):
            for share in node.atom.curvature(node, adjoint, bounds):
                subject = f"the second derivative of `{self._text(node)}` in `{self._text(share.left)}`"
                if share.right:
                    yield f"`{self._text(node)}` is quadratic, so its Hessian's eigenvalues are bounded directly"
                    continue
                if isinstance(node.atom, Composed):
                    yield f"{subject} {_range(bounds.entries(node.atom.second_derivative(node)))}, by intervals"
                else:
                    yield f"with its weight, {subject} {_range(share.weight)}, by the rule for that operation"
                if share.left.args:
                    yield self._steepness(share.left, entrywise=True)

    def entropies(self) -> Iterator[Source]:
        for part in self.structure.y.parts:
            if part.entropy:
                weight, name = float(self.bounds.values[part.entropy.weight]), name_of(part.variable)
                largest = self.dual_bounds.entries(part.variable).largest
                rule = f"`p log p` has curvature 1/p, and no entry of `{name}` exceeds {_shown(largest)}"
                if self.entrywise:
                    rule = "on a simplex, a KL divergence is strongly convex in the l1 norm (Pinsker's inequality)"
                yield self._source(f"{_shown(weight)} * kl({name}, …)", part.penalty, weight / largest, [rule])

    def _slope(self, node: Expr, entrywise: bool) -> float:
        return float(np.max(self.bounds.slopes(node))) if entrywise else self.bounds.lipschitz(node)

    def _steepness(self, node: Expr, entrywise: bool) -> str:
        subject, norm = ("each entry of ", "the largest row norm") if entrywise else ("", "the norm")
        how = f"{norm} of its matrix" if node.affine else "by the chain rule"
        return f"{subject}`{self._text(node)}` has slope at most {_shown(self._slope(node, entrywise))}, {how}"

    def slope(self, g: Expr) -> Source:
        top = compose(g)
        rules = [self._steepness(top, self.entrywise)] * top.affine
        for node in (node for node in reversed(walk([top], constants=False)) if not node.affine):
            if isinstance(node.atom, Composed):
                subject = f"the derivative of `{self._text(node)}` in `{self._text(node.args[0])}`"
                rules.append(f"{subject} {_range(self.bounds.entries(node.atom.derivative(node, 0)))}, by intervals")
            elif not node.atom.is_linear(node):
                rules.append(self._steepness(node, self.entrywise))
            rules += [self._steepness(a, self.entrywise) for a in node.args if a.variables and a.args and a.affine]
        return self._source(self._text(g), g, self._slope(top, self.entrywise), rules)
