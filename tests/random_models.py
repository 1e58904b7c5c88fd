"""Seeded random models, made of every function and set that an objective can use."""

import math
import random

SHAPES = [(), (), (2,), (3,), (3,), (4,), (2, 2), (2, 2), (2, 3), (3, 3)]

# Each is smooth for every argument.
ENTIRE = [
    *("sin({})", "cos({})", "tanh({})", "sigmoid({})", "softplus({})", "exp(0.3 * {})", "{}^2", "{}^3", "{}^4"),
    *("huber({}, 0.7)", "relu({})^2", "relu({})^3", "abs({})^2.5", "log(1 + {}^2)", "sqrt({}^2 + 0.1)"),
    *("(1 / (1 + {}^2))", "exp(-{}^2)", "log(1 + exp({}))", "log(sigmoid({}))", "log(1 - sigmoid({}))"),
    *("(sigmoid({}) - 0.3)^2", "abs(2 + sin({}))", "maximum(tanh({}), -2)", "minimum(cos({}), 3)", "1.5^{}"),
    *("(2 + sin({}))^-1.3", "({0} * sigmoid({0}))", "({0}^2 / (1 + {0}^2))", "({0} * exp(-0.1 * {0}^2))"),
    *("({0}^2 - 1)^2", "(sin({0}) * cos(3 * {0} + 1))", "log(exp(0.7 * {0}) + exp(-0.7 * {0}))", "(tanh({0}) - {0})"),
    *("(sigmoid({0})^2 * softplus({0}))", "log(sigmoid({}) + 1e-3)", "(softplus(3 * {0}) / (1 + {0}^2))"),
]
# Each has a pole, a kink or the end of its domain somewhere.
EDGED = [
    *("log({} + 2)", "sqrt({} + 1)", "(1 / ({} + 3))", "(1 / ({} - 0.5))", "({} + 1)^1.5", "({} + 2)^-2"),
    *("log(4 - {}^2)", "sqrt(3 - {})", "(({0} + 1) * log({0} + 1))", "abs({})^1.5", "abs({} + 4)", "relu({} + 3)"),
]
CONVEX = ["softplus({})", "{}^2", "{}^4", "huber({}, 0.5)", "exp(0.5 * {})", "relu({})^2", "sqrt(1 + {}^2)"]
# Functions of a whole array's sum of squares.
RADIAL = ["sqrt({} + 0.01)", "log(1 + {})", "exp(-{})", "({} - 1)^2", "{}^1.5", "(1 / (2 + {}))"]


def random_model(seed):
    """The text of a model. Its data are drawn inside it, from the solver's seed."""
    return _Writer(seed).model()


def random_quadratic(seed):
    """The text of a model with free variables whose h and l are quadratic and whose g is affine."""
    return _Writer(seed).quadratic_model()


def _listed(shape):
    return ", ".join(map(str, shape))


def _reshaped(text, shape):
    return f"reshape({text}, [{_listed(shape)}])" if shape else f"sum({text})"


def _draw(shape, function="randn"):
    return f"{function}({_listed(shape)})"


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.params = []
        self.badly_scaled = self.chance(0.2)
        self.edged = self.chance(0.25)

    def chance(self, probability):
        return self.random.random() < probability

    def positive(self):
        decades = 4 if self.badly_scaled else 0.7
        return f"{10 ** self.random.uniform(-decades, decades):.3g}"

    def signed(self):
        return f"({self.pick(['', '-'])}{self.positive()})"

    def param(self, text):
        self.params.append(f"param c{len(self.params)} = {text}")
        return f"c{len(self.params) - 1}"

    def matrix(self, rows, columns):
        uneven = f" * exp(3 * randn({columns}))" if self.badly_scaled and self.chance(0.5) else ""
        full, rank_one = _draw((rows, columns)), f"outer(randn({rows}), randn({columns}))"
        return self.param(self.pick([full, full, _draw((rows, columns), "rand"), rank_one]) + uneven)

    def square(self, side):
        """Unsymmetric, indefinite, singular, or barely on either side of semidefinite."""
        B, thin = self.matrix(side, side), self.matrix(side, max(side - 1, 1))
        singular = f"{thin} @ {thin}'"
        near = f"{singular} + {self.pick(['', '-'])}1e-3 * eye({side})"
        return self.param(self.pick([B, f"{B} + {B}'", singular, near, f"{singular} + {B} - {B}'", f"-{singular}"]))

    def definite(self, side):
        B = self.param(_draw((side, side)))
        return self.param(f"{B} @ {B}' + 0.3 * eye({side})" + self.pick(["", f" + {B} - {B}'"]))

    def affine(self, variables, shape):
        name = self.pick(list(variables))
        own, size = variables[name], math.prod(shape)
        flat = f"reshape({name}, [-1])"
        forms = [
            lambda: _reshaped(f"{self.matrix(size, math.prod(own))} @ {flat}", shape),
            lambda: _reshaped(f"{flat} @ {self.matrix(math.prod(own), size)}", shape),
            lambda: _reshaped(f"{flat}[randint({math.prod(own)}, {size})]", shape),
        ]
        if own == shape or (shape and own == shape[1:]):
            forms += [lambda: name if own == shape else f"({name} + {_draw(shape)})"] * 4
        if len(own) == len(shape) == 2 and own[1] == shape[1]:
            forms += [lambda: f"({self.matrix(shape[0], own[0])} @ {name})"] * 3
        text = self.pick(forms)()
        if self.chance(0.25):
            text = f"({self.pick([self.signed(), _draw(shape)])} * {text})"
        if self.chance(0.3):
            text = f"({text} - {_draw(shape)})"
        return f"({text} + {self.affine(variables, shape)})" if self.chance(0.2) else text

    def smooth(self, variables, shape, depth):
        if depth <= 0:
            return self.affine(variables, shape)

        def part(*dims):
            return self.smooth(variables, dims, depth - self.pick([1, 1, 2]))

        def positive_definite():
            if self.chance(0.3):
                side = self.matrix(2, 3)
                return f"(eye(2) + {side} @ diag(sigmoid({part(3)})) @ {side}')"
            if self.chance(0.3):
                return f"(3 * eye(2) + tanh({part(2, 2)}))"
            return f"(eye(2) + {self.named(part(2, 2), '{0} @ {0}' + chr(39))})"

        k, size = self.pick([2, 3]), math.prod(shape)
        elementwise = EDGED if self.edged and self.chance(0.4) else ENTIRE
        reduction = self.pick(["sum", "mean", "sumsq", "logsumexp"])
        forms = [lambda: self.named(part(*shape), self.pick(elementwise))] * 9
        forms += [
            lambda: f"({part(*shape)} * {part(*shape[self.pick([0, 0, 1]) :])})",
            lambda: f"({part(*shape)} + {self.signed()} * {part(*shape)})",
            lambda: f"({part(*shape)} / (2 + sin({part()})))",
            lambda: f"{reduction}({part(k, *shape)}, axis=0)",
            lambda: f"{reduction}({part(*shape, k)}, axis=-1)",
            lambda: f"norm(2 + sin({part(*shape, k)}), axis=-1)",
            lambda: self.named(f"sumsq({part(k, *shape)}, axis=0)", self.pick(RADIAL)),
            lambda: self.named(f"{part(*shape)}^2 + {part(*shape)}^2", self.pick(RADIAL)),
            lambda: f"log({self.pick(['sum', 'mean'])}(exp({part(k, *shape)}), axis=0))",
            lambda: f"({part(*shape, k)} @ {self.pick([part(k), _draw((k,))])})",
            lambda: f"cross_entropy({part(*shape, k)}, randint({_listed((k, *shape))}))",
            lambda: _reshaped(f"{self.matrix(size, k)} @ {part(k)}", shape),
            lambda: _reshaped(f"{part(k)}[randint({k}, {size})]", shape),
        ]
        if shape:
            forms += [
                lambda: f"softmax({part(*shape)}{self.pick(['', ', axis=0', ', axis=-1'])})",
                lambda: f"log(softmax({part(*shape)}, axis=-1))",
                lambda: f"diff({part(shape[0] + 1, *shape[1:])}, axis=0)",
                lambda: f"stack([{', '.join(part(*shape[1:]) for _ in range(shape[0]))}])",
                lambda: f"concat([{part(*shape)}, {part(*shape)}])[::2]",
            ]
        if not shape:
            forms += [
                lambda: f"quad({part(k)}, {self.square(k)})",
                lambda: f"form(randn({_listed((2,) * (k + 1))}), {part(2)})",
                lambda: f"trace({part(k, 2)} @ {part(2, k)})",
                lambda: f"logdet({positive_definite()})",
                lambda: f"<inv({positive_definite()}), {self.square(2)}>",
                lambda: f"entropy(0.1 + sigmoid({part(k)}))",
                lambda: f"kl(2 + sin({part(k)}), {self.pick([f'0.1 + rand({k})', f'2 + cos({part(k)})'])})",
                lambda: f"sumsq(grad2d({part(2, k)}))",
            ]
        if len(shape) == 1:
            forms += [
                lambda: f"group_mean({part(size + 2)}, concat([arange({size}), randint({size}, 2)]))",
                lambda: f"diag({part(size, size)})",
            ]
        if len(shape) == 2:
            forms += [
                lambda: f"({part(shape[0], k)} @ {part(k, shape[1])})",
                lambda: f"outer({part(shape[0])}, {part(shape[1])})",
                lambda: f"({part(*shape[::-1])})'",
            ]
        if len(shape) == 2 and shape[0] == shape[1]:
            forms += [
                lambda: self.named(part(shape[0], k), "({0} @ {0}')"),
                lambda: f"symmetrize({part(*shape)})",
                lambda: f"diag({part(shape[0])})",
            ]
        return self.pick(forms)()

    def named(self, text, template):
        """Fills a template with one `let`, so that the draws inside `text` are made once."""
        self.params.append(f"let c{len(self.params)} = {text}")
        return template.format(f"c{len(self.params) - 1}")

    def convex(self, variables, shape):
        if self.chance(0.2):
            return f"logsumexp({self.affine(variables, (*shape, 3))}, axis=-1)"
        if self.chance(0.15):
            return f"sqrt(sumsq({self.affine(variables, (*shape, 2))}, axis=-1) + 0.1)"
        edged = ["(-log({} + 2))", "(-sqrt({} + 2))", "(1 / ({} + 1))", "(-log(4 - {}^2))"] if self.edged else []
        return self.named(self.affine(variables, shape), self.pick(CONVEX + edged))

    def quadratic(self, variables):
        k = self.pick([2, 3, 5])
        return self.pick(
            [
                lambda: f"sumsq({self.affine(variables, self.pick(SHAPES))})",
                lambda: f"quad({self.affine(variables, (k,))}, {self.square(k)})",
                lambda: f"<{self.affine(variables, (k,))}, {self.affine(variables, (k,))}>",
                lambda: self.named(self.affine(variables, (k, 2)), f"<{self.square(k)}, {{0}} @ {{0}}'>"),
                lambda: f"<randn(2, 2), {self.affine(variables, (2, k))} @ {self.affine(variables, (k, 2))}>",
                lambda: f"sum(randn({k}) * {self.affine(variables, (k,))}^2)",
            ]
        )()

    def constraint(self, name, shape):
        """The kind of set, and its constraints."""
        r, centre = self.pick(["0.5", "1", "2", "5"]), self.pick(["", "", f" - {_draw(shape)}"])
        axis = self.pick(["", ", axis=0", ", axis=1"]) if len(shape) == 2 else ""
        sets = [
            *[("box", [])] * 3,
            ("box", [f"-{r} <= {name} <= {r}"]),
            ("box", [f"-{_draw(shape, 'rand')} <= {name} <= {r} * {_draw(shape, 'rand')}"]),
            ("box", [f"{name} >= 0"]),
            ("box", [f"norminf({name}{centre}) <= {r}"]),
            ("positive", [f"0.2 <= {name} <= 1 + {r}"]),
            ("ball", [f"{self.pick(['norm', 'sumsq', 'norm1'])}({name}{axis}) <= {r}"]),
        ]
        if shape:
            sets += [
                ("other", [f"{self.pick(['norm', 'norm1'])}({name}{centre}{axis}) <= {r}"]),
                ("ball", [f"norm({name}) <= {r}", f"{name} >= 0"]),
                *[("simplex", [f"{name} in simplex"])] * 2,
                ("simplex", [f"sum({name}{axis}) == {r}", f"{name} >= 0"]),
            ]
        if len(shape) == 2:
            sets += [("other", [f"nuclear({name}{centre}) <= {r}"])]
        if len(shape) == 2 and shape[0] == shape[1]:
            sets += [
                *[("definite", [f"{name} in psd(0.3, 1 + {r})"])] * 4,
                ("definite" if self.edged else "other", [f"{name} in psd"]),
                ("other", [f"{name} in symmetric"]),
                ("other", [f"{name} in psd", f"norm({name}) <= {r}"]),
            ]
        return self.pick(sets)

    def own_terms(self, name, shape, kind):
        """Convex terms that suit the variable's set."""
        reference = self.pick(["0.25", f"0.05 + {_draw(shape, 'rand')}"])
        terms = {
            "box": [f"norm1({name})", f"norm1({name} - {_draw(shape)})", f"sum({_draw(shape, 'rand')} * abs({name}))"],
            "positive": [f"kl({name}, {reference})", f"sum(-log({name}))", f"sum(1 / {name})", f"sum(-sqrt({name}))"],
            "ball": [f"norm1({name})"],
            "simplex": [f"kl({name}, {reference})", f"(-entropy({name}))"],
        }
        if kind == "definite":
            return [f"{self.positive()} * {self.pick([f'(-logdet({name}))', self.inverse_cost(name, shape[0])])}"]
        return [f"{self.positive()} * {self.pick(terms[kind])}"] if kind in terms else []

    def inverse_cost(self, name, side):
        return f"trace(inv({name}) @ {self.definite(side)})"

    def strongly_convex(self, name, shape):
        size = math.prod(shape)
        return (
            f"{self.positive()} * "
            + self.pick(
                [
                    lambda: f"sumsq({name})",
                    lambda: f"sumsq({name} - {_draw(shape)})",
                    lambda: f"sum((0.2 + {_draw(shape, 'rand')}) * {name}^2)",
                    lambda: f"quad(reshape({name}, [-1]), {self.definite(size)})",
                    lambda: f"sumsq(randn({size + 3}, {size}) @ reshape({name}, [-1]) - 1)",
                ]
            )()
        )

    def players(self):
        outer = {f"x{i}": self.pick(SHAPES) for i in range(self.pick([1, 1, 1, 2, 3]))}
        return outer, {f"y{i}": self.pick(SHAPES) for i in range(self.pick([0, 1, 1, 1, 1, 2]))}

    def coupling(self, g, name, shape):
        return self.pick(
            [
                lambda: f"<{g}, {name}>",
                lambda: f"sum({name} * {g})",
                lambda: f"<{g}, {name} + {_draw(shape, 'rand')}>",
                lambda: self.named(g, f"(sumsq({{0}} + {name}) - sumsq({name}) - sumsq({{0}})) / 2"),
            ]
        )()

    def model(self):
        outer, inner = self.players()
        sets = {name: self.constraint(name, shape) for name, shape in (outer | inner).items()}
        mostly_convex, h, couplings, l = self.chance(0.35), [], [], []

        def function(shape):
            return self.convex(outer, shape) if mostly_convex else self.smooth(outer, shape, self.pick([1, 1, 2, 3]))

        for name, shape in outer.items():
            h.append(f"{self.positive()} * sumsq({name})" if self.chance(0.6) else f"<{_draw(shape)}, {name}>")
            h += self.own_terms(name, shape, sets[name][0]) if self.chance(0.3) else []
        for _ in range(self.pick([0, 1, 1, 2]) if inner else self.pick([1, 2])):
            shape = self.pick(SHAPES)
            weight = _draw(shape, "rand" if mostly_convex else "randn")
            h.append(f"{self.positive()} * <{weight}, {function(shape)}>")
        if self.chance(0.4):
            h.append(f"{self.signed()} * 0.3 * {self.quadratic(outer)}")
        for name, shape in inner.items():
            g = self.affine(outer, shape) if self.chance(0.3) else function(shape)
            couplings.append(self.coupling(g, name, shape))
            kind = sets[name][0]
            own = self.own_terms(name, shape, kind) if self.chance(0.3 if kind in ("box", "ball") else 0.7) else []
            suffices = own and kind not in ("box", "ball") and self.chance(0.7)
            l += own + ([] if suffices else [self.strongly_convex(name, shape)])
        if inner and self.chance(0.25):
            l.append(f"{self.positive()} * sum({self.convex(inner, self.pick(SHAPES))})")
        if inner and self.chance(0.15):
            l.append(f"0.02 * sum({self.smooth(inner, self.pick(SHAPES), 1)})")
        return self.text(outer, inner, h + couplings, l, [line for _, lines in sets.values() for line in lines])

    def quadratic_model(self):
        self.badly_scaled = False
        outer, inner = self.players()
        h = [f"sumsq({name})" for name in outer] + [f"{self.signed()} * {self.quadratic(outer)}" for _ in range(2)]
        h += [self.coupling(self.affine(outer, shape), name, shape) for name, shape in inner.items()]
        l = [self.strongly_convex(name, shape) for name, shape in inner.items()]
        return self.text(outer, inner, h, l + [f"sumsq({self.affine(inner, (3,))})" for _ in list(inner)[1:]], [])

    def text(self, outer, inner, added, subtracted, constraints):
        objective = "\n    + ".join(added) + "".join(f"\n    - {term}" for term in subtracted)
        first, second = self.pick([("min", "max")] * 4 + [("max", "min")])
        header = f"{first} {', '.join(outer)}" + (f" {second} {', '.join(inner)}" if inner else "")
        lines = [f"var {name}" + (f"[{_listed(shape)}]" if shape else "") for name, shape in (outer | inner).items()]
        lines += [*self.params, header, f"    {objective}" if first == "min" else f"    0 - ({objective})"]
        return "\n".join([*lines, *["s.t."] * bool(constraints), *constraints])
