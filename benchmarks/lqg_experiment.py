"""The LQG experiment of the primal-dual GAN paper: its two figures and its table of times."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.contest import ACCURACY, Answer
from benchmarks.families.lqg_problem import Lqg, make_lqg
from benchmarks.lqg_figures import draw_convergence, draw_samples
from benchmarks.lqg_steps import BETAS, RHOS, Steps, best_on_grid, iterations_needed, solve
from benchmarks.report import machine, ratio, summary, table
from benchmarks.timing import Run, timed, using_threads
from saddle.certify.rule1 import INNER_CONTRACTION

DIMENSIONS = (5, 10, 20, 50)
FIGURE_DIMENSION = 20
SEED = 0
REPEATS = 3
BUDGET = 20_000

METHOD = f"""\
Time and, in brackets, iterations to ‖TT' - S‖ ≤ {ACCURACY:g}: the median of {REPEATS} runs on one thread, for one S at
each d, stopped as soon as it is accurate. In bold: the time over `gda`'s.
`gda` and `gdmax` run at forced steps, which carry no guarantee: those that need the fewest gradients among
ρ in {RHOS} and β in {BETAS}.
`gdmax` takes as many inner steps as shrink the inner error {1 / INNER_CONTRACTION:g}-fold near the solution. It is also
run at `gda`'s β, where the two take about as many iterations, as they do in the paper.
`auto` is certified, and is not tuned."""


def repeated(problem: Lqg, steps: Steps) -> list[Run]:
    needed = iterations_needed(problem, steps)

    def answer(problem: Lqg) -> Answer:
        result = solve(problem, steps, needed)
        return Answer(result["θ"], result.iterations)

    return [timed(answer, problem, {}) for _ in range(1 + REPEATS)][1:]


def choose_steps(problem: Lqg) -> dict[str, Steps]:
    gda, gdmax = best_on_grid(problem, "gda"), best_on_grid(problem, "gdmax")
    return {"gda": gda, "gdmax": gdmax, "gdmax at gda's β": gdmax._replace(beta=gda.beta), "auto": Steps()}


def times_row(problem: Lqg, steps: Mapping[str, Steps]) -> list[str]:
    gda, *others = (repeated(problem, each) for each in steps.values())
    times = [summary(gda), *(f"{summary(runs)} {ratio(runs, gda)}" for runs in others)]
    return [str(len(problem.S)), *times, str(steps["gda"]), str(steps["gdmax"])]


def rules_table(problem: Lqg, forced: Steps) -> str:
    start = solve(problem, Steps("gda"), max_iter=0)
    certified, published = start.certificate, start.certificate.published
    rules = {
        "certified": Steps("gda", certified.rho, certified.beta),
        "published rule": Steps("gda", published.rho, published.beta),
        "forced": forced,
    }
    results = {"the start": start} | {f"{name}: {s}": solve(problem, s, BUDGET) for name, s in rules.items()}
    rows = (
        [name, f"{result.iterations:,}", f"{problem.error(result['θ']):.7g}", f"{result.residual:.3g}"]
        for name, result in results.items()
    )
    return table(["steps", "iterations", "‖TT' - S‖", "residual"], rows)


def draw_figures(folder: Path, problem: Lqg, steps: Mapping[str, Steps]) -> list[Path]:
    gda = steps["gda"]
    panels = {
        "(a) gda, small steps": [gda, gda._replace(rho=gda.rho / 2, beta=gda.beta * 2)],
        "(b) gda, large steps": [gda._replace(beta=gda.beta / 4), gda._replace(rho=gda.rho * 2)],
        "(c) gdmax": [steps["gdmax"], steps["gdmax at gda's β"]],
    }
    runs = {heading: {str(s): solve(problem, s, 1000) for s in curves} for heading, curves in panels.items()}
    convergence, samples = folder / "lqg_convergence.png", folder / "lqg_samples.png"
    draw_convergence(convergence, f"LQG GAN at forced steps, d = {len(problem.S)}", runs)
    small = [make_lqg(d, SEED) for d in (2, 3)]
    draw_samples(samples, [(each.S, solve(each, best_on_grid(each, "gda"))["θ"]) for each in small])
    return [convergence, samples]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lqg_experiment", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/figures"), help="the figures' folder (%(default)s)")
    folder = parser.parse_args(arguments).out
    folder.mkdir(parents=True, exist_ok=True)
    problems = {d: make_lqg(d, SEED) for d in DIMENSIONS}
    with using_threads(1):
        steps = {d: choose_steps(problems[d]) for d in DIMENSIONS}
        header = ["d", *steps[FIGURE_DIMENSION], "gda's steps", "gdmax's steps"]
        sections = [
            machine(),
            METHOD,
            table(header, [times_row(problems[d], steps[d]) for d in DIMENSIONS]),
            f"What `gda` achieves in at most {BUDGET:,} iterations at d = {FIGURE_DIMENSION}:",
            rules_table(problems[FIGURE_DIMENSION], steps[FIGURE_DIMENSION]["gda"]),
        ]
        paths = draw_figures(folder, problems[FIGURE_DIMENSION], steps[FIGURE_DIMENSION])
    print(*sections, f"Figures: {', '.join(map(str, paths))}", sep="\n\n")


if __name__ == "__main__":
    main()
