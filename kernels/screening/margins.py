"""Which samples an anchor lists, on the CPU and on a GPU. `validity.py` has the bound that they rest on."""

from fastneuron.kernels.maths.elementary import smaller
from fastneuron.kernels.maths.sector import Sector, margin_of
from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where


@portable
def is_far(
    a: Real, c: Real, sector: Sector, reach: float, swing: Real, squared_skin: Real, banded: bool
) -> Truth:
    """Whether z clears every threshold. `swing` is (1 + h)·|z(λ)|; `squared_skin` is (skin·|θ₀|·|x|)²."""
    depth, modulus = abs(margin_of(a, c, sector)), sqrt(fma(a, a, c * c))
    distance = fma(-sector.window, modulus, depth)
    if banded:  # inside the window: to K's steps, the edge, and the change of sign(c)
        to_steps = smaller(-distance, abs(fma(-0.5 * sector.window, modulus, depth)))
        distance = where(distance < 0.0, smaller(to_steps, smaller(depth, abs(c))), distance)
    slack = fma(-reach, modulus, distance) - swing
    return (slack > 0.0) & (slack * slack > squared_skin)


@portable
def is_far_from_kink(a: Real, swing: Real, squared_skin: Real) -> Truth:
    """The same for a unit whose only threshold is a = 0."""
    slack = abs(a) - swing
    return (slack > 0.0) & (slack * slack > squared_skin)


@portable
def limits_of(
    window: float, reach: float, skin: float, lead: float, size: float
) -> tuple[float, float, float]:
    """From a unit's margins and its |θ₀|²."""
    return reach, skin * skin * size if size else -1.0, 1.0 + window + reach + skin if lead else 0.0


@portable
def swing_of(lead_a: Real, lead_c: Real, widened: float, has_edges: bool) -> Real:
    return widened * sqrt(fma(lead_a, lead_a, lead_c * lead_c)) if has_edges else abs(lead_a)
