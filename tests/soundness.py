"""Tries to refute the certificates of random models.

python tests/soundness.py [COUNT] [FIRST_SEED]     prints each failure with its model, then the shares of each level
"""

import math
import sys
import time
import traceback
from collections import Counter
from contextlib import ExitStack, nullcontext
from unittest import mock

import numpy as np
import torch
from constant_search import Search
from random_models import random_model

import saddle
from saddle.atoms import rearrange
from saddle.codegen.steps import step_fields
from saddle.errors import SaddleError
from saddle.ir import bounds, jacobian, norms
from saddle.options import Options
from saddle.runtime.descent_ascent import take_steps
from saddle.runtime.game import Steps, value_and_size

SLOWEST_ANALYSIS = 4.0
STEPS = 6
MOST_DUAL_STEPS = 100
TOLERANCE = 1e-6


def as_if_large():
    """Lowers the size limits, so that a small model takes the paths that are meant for large data."""
    limits, patches = (
        {"ENTRYWISE_LIMIT": 2, "DENSE_ENTRIES": 6, "LARGEST_DENSE_SIDE": 2, "LARGEST_FACTORED_SIDE": 4},
        ExitStack(),
    )
    for module in (bounds, jacobian, norms, rearrange):
        for name in limits.keys() & vars(module).keys():
            patches.enter_context(mock.patch.object(module, name, limits[name]))
    return patches


def examine(text, seed=0):
    """The model's level, or "refused", and a line for each claim that was refuted."""
    began = time.process_time()
    try:
        plan = saddle.parse(text).plan({}, Options(method=("gda", "gdmax")[seed % 2], seed=seed))
    except SaddleError:
        plan = None
    seconds = time.process_time() - began
    faults = [f"the analysis took {seconds:.1f} s"] if seconds > SLOWEST_ANALYSIS else []
    if plan is None:
        return "refused", faults
    with np.errstate(all="ignore"):
        search = Search(plan)
        faults += [*false_constants(search.certificate, search.run()), *wrong_split(search)]
        if search.certificate.beta_min is not None:
            faults += rising_potential(search)
    return plan.certificate.level, faults


def false_constants(certificate, found):
    claimed = certificate.constants
    for name in ("L", "G", "L_Y"):
        bound, seen = getattr(claimed, name), getattr(found, name)
        if bound is not None and seen > bound + TOLERANCE * abs(bound):
            yield f"{name} is claimed to be at most {bound:.9g}, but reaches {seen:.9g}"
    if claimed.gamma and found.gamma < claimed.gamma * (1 - TOLERANCE):
        yield f"gamma is claimed to be at least {claimed.gamma:.9g}, but falls to {found.gamma:.9g}"
    if certificate.convex and found.lowest < -1e-7 * (1 + found.L):
        yield f"convex is claimed, but the curvature falls to {found.lowest:.9g}"


def wrong_split(search):
    """The solver's h, g and l must add up to the objective as written, up to a constant."""
    game, sign, offsets, sizes = search.game, -1 if search.plan.structure.problem.maximise else 1, [], []
    for _ in range(2):
        x, y = (torch.from_numpy(space.near(space.anchor, 0.5)) for space in (search.x, search.y))
        primal = game.primal(x)
        (value, size), written = value_and_size(game, primal, x, y), float(primal.report(y)[0])
        offsets.append(sign * written - value)
        sizes.append(size + abs(written) + float(primal.g @ primal.g + y @ y))
    if abs(offsets[0] - offsets[1]) > 1e-9 * sum(sizes):
        yield f"the split differs from the objective by {offsets[0]:.9g} at one point and {offsets[1]:.9g} at another"


def certified_step(game, certificate, x, y):
    """One step of `gda` or `gdmax`, by the runtime's own code."""
    (x, y, _), _ = take_steps(game, Steps(**step_fields(certificate)), x, y, game.primal(x).gradient(y), 1)
    return x, y


def rising_potential(search):
    """Each certified step must lower `V = Φ + γ e² / 2r` by `(β - β_min) d²`."""
    game, certificate, region = search.game, search.certificate, search.certificate.region
    gamma, r = certificate.constants.gamma or math.inf, certificate.contraction
    if certificate.dual_steps > MOST_DUAL_STEPS:
        return
    exact = r < 1e-9
    x, y, best, before = search.x.near(search.x.anchor, 1.0), search.y.near(search.y.anchor, 1.0), None, None
    for count in range(STEPS):
        best, slack = search.respond(x, best)
        y = best if exact and not count else y
        if region and np.linalg.norm(x - region.x) > region.x_radius:
            return
        if region and np.linalg.norm(best - region.y) - slack / gamma > region.y_radius:
            yield "a best response lies outside the region"
        if region and np.linalg.norm(y - region.y) > region.y_radius:
            return
        point, response = torch.from_numpy(x), torch.from_numpy(y)
        value, size = value_and_size(game, game.primal(point), point, torch.from_numpy(best))
        error, doubt = np.linalg.norm(y - best), slack / gamma + 1e-13 * np.linalg.norm(best)
        potential = value if exact else value + gamma * error**2 / (2 * r)
        noise = 1e-10 * (size + abs(potential)) + slack * doubt + (0 if exact else gamma * doubt * (error + doubt) / r)
        # Where r is all but 0, the error's share of V is left out, though it still tilts the gradient.
        noise += exact * (certificate.constants.G or 0.0) * error * np.linalg.norm(x)
        if before and not potential <= before[0] + before[1] + noise:
            yield f"the potential is {potential:.12g} after step {count}, above the promised {before[0]:.12g}"
            return
        ahead, response = certified_step(game, certificate, point, response)
        length = max(np.linalg.norm(ahead.numpy() - x) - 1e-13 * np.linalg.norm(x), 0.0)
        before = potential - (certificate.beta - certificate.beta_min) * length**2 * (1 - TOLERANCE), noise
        x, y = ahead.numpy(), response.numpy()


def examine_seeds(seeds):
    """How many models reached each level, and a report on each that failed."""
    levels, reports = Counter(), []
    for seed in seeds:
        text = random_model(seed)
        try:
            with as_if_large() if seed % 5 == 4 else nullcontext():
                level, faults = examine(text, seed)
        except Exception:
            level, faults = "crashed", [traceback.format_exc(limit=-4)]
        levels[level] += 1
        reports += ["\n".join([f"seed {seed}:", *faults, text, ""])] if faults else []
    return levels, reports


def main(count=200, first=0):
    torch.set_num_threads(1)
    began, levels, failures = time.perf_counter(), Counter(), 0
    for seed in range(first, first + count):
        level, reports = examine_seeds([seed])
        levels, failures = levels + level, failures + len(reports)
        for report in reports:
            print(report, flush=True)
    print(", ".join(f"{level} {number / count:.1%}" for level, number in levels.most_common()))
    print(f"{failures} of {count} models failed; {(time.perf_counter() - began) / count:.2f} s each")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
