"""The LQG GAN: Saddle's bundled model, its peers and the rows."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.contest import ACCURACY, Answer, Contestant, Family, Row, parsed
from benchmarks.families import lqg_peers
from benchmarks.families.lqg_problem import Lqg, make_lqg

MODEL = (Path(__file__).parents[2] / "models" / "lqg_gan.saddle").read_text(encoding="utf-8")
FROM_IDENTITY = MODEL.replace("var θ[d, d]", "var θ[d, d] = eye(d)")


def inputs(problem: Lqg) -> dict[str, Any]:
    return {"d": len(problem.S), "Σ": problem.S}


def tolerance(problem: Lqg) -> float:
    """`tol` is relative to ‖T‖ = √tr(S), and TT' moves about twice as far as T does."""
    return ACCURACY / (2 * problem.S.trace() ** 0.5)


def solve_with_saddle(text: str, problem: Lqg) -> Answer:
    result = parsed(text).solve(inputs(problem), tol=tolerance(problem), device="cpu")
    return Answer(result["θ"], result.iterations)


FAMILY = Family(
    f"LQG GAN, to ‖TT' - S‖ ≤ {ACCURACY:g}",
    Contestant("Saddle", partial(solve_with_saddle, MODEL)),
    peers=(
        lqg_peers.SCIPY,
        lqg_peers.AUTOGRAD,
        Contestant("Saddle from the peers' start", partial(solve_with_saddle, FROM_IDENTITY), reference=True),
    ),
    rows=(Row("lqg-5", "d = 5", make_lqg, (5,)), Row("lqg-50", "d = 50", make_lqg, (50,))),
    tiny=(2,),
)
