"""A certificate as the numbers that the runtime's `Steps` takes."""

from typing import Any

from saddle.certify import rule1
from saddle.certify.certificate import Certificate

# A fast step must achieve this share of the certified step's guaranteed decrease.
THETA = 0.01


def step_fields(certificate: Certificate) -> dict[str, Any]:
    gamma, G, r = certificate.constants.gamma, certificate.constants.G or 0.0, certificate.contraction or 0.0
    nearly_exact = certificate.rho and r < rule1.NEARLY_EXACT and certificate.level != "none"
    fields = {
        "level": certificate.level,
        "convex": certificate.convex,
        "exact": certificate.exact_dual,
        "rho": certificate.rho,
        "beta": certificate.beta,
        "gamma": gamma or 0.0,
        "G": G,
        "contraction": r,
        "dual_steps": certificate.dual_steps,
        "dual_first": certificate.exact_dual or bool(nearly_exact),
    }
    if certificate.region and certificate.region.near_pole:
        fields["confined"] = True
    if certificate.level != "none" and certificate.beta and certificate.beta_min is not None:
        fields["share"] = THETA / rule1.rate_constant(certificate.beta, certificate.beta_min, G, gamma or 1.0, r)
    return {name: float(value) if isinstance(value, float) else value for name, value in fields.items()}
