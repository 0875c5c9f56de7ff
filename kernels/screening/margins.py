"""Which samples an anchor lists. The CPU's and the GPU's anchor passes both call these functions.

`validity.py` has the bound that they rest on, and its symbols.
"""

from fastneuron.kernels.maths.elementary import smaller
from fastneuron.kernels.maths.sector import Sector, edge_weight, margin_of, signed
from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where

# A unit's *limits* are its margins in the shape that `is_far` needs, in the order of `limits_of`.
LIMIT_REACH, SQUARED_SKIN, LEAD_FACTOR = range(LIMITS := 3)


@portable
def limits_of(
    window: float, reach: float, skin: float, lead: float, size: float
) -> tuple[float, float, float]:
    """A unit's limits, from its margins and its `size` |θ₀|².

    They are its reach; (skin·|θ₀|)², or −1 if it has no weights and so makes no sample near; and the largest
    1 + h that the margins allow, or 0 if it has no lead.
    """
    return reach, skin * skin * size if size else -1.0, 1.0 + window + reach + skin if lead else 0.0


@portable
def swing_of(lead_a: Real, lead_c: Real, lead_factor: float, has_edges: bool) -> Real:
    """How much nearer to a threshold the lead λ may bring a sample with z(λ) = lead_a + i·lead_c."""
    return lead_factor * sqrt(fma(lead_a, lead_a, lead_c * lead_c)) if has_edges else abs(lead_a)


@portable
def _past_edges(a: Real, c: Real, sector: Sector, reach: float, banded: bool) -> Real:
    """The distance from z to the nearest threshold of zReLU, less reach·|z|.

    For a plain list the thresholds are the window's ends, and the distance is negative between them. For a
    banded one they are also the steps of K, the edge itself, and c = 0, where sign(c) changes.
    """
    depth, modulus = abs(margin_of(a, c, sector)), sqrt(fma(a, a, c * c))
    distance = fma(-sector.window, modulus, depth)
    if banded:
        to_steps = smaller(-distance, abs(fma(-0.5 * sector.window, modulus, depth)))
        distance = where(distance < 0.0, smaller(to_steps, smaller(depth, abs(c))), distance)
    return fma(-reach, modulus, distance)


@portable
def is_far(
    a: Real,
    c: Real,
    sector: Sector,
    reach: float,
    swing: Real,
    squared_skin: Real,
    banded: bool,
    has_edges: bool,
) -> Truth:
    """Whether a sample with z = a + i·c at the anchor lies outside the margins of all of a unit's thresholds.

    `squared_skin` is (skin·|θ₀|·|x|)². A unit without edges has one threshold, its kink at a = 0.
    """
    slack = (_past_edges(a, c, sector, reach, banded) if has_edges else abs(a)) - swing
    return (slack > 0.0) & (slack * slack > squared_skin)


@portable
def band_weights(a: Real, c: Real, sector: Sector) -> tuple[Real, Real]:
    """A far sample's weights in the two further kinds of a banded form: K's value, and that times sign(c)."""
    band = edge_weight(a, c, sector, 1.0)
    return band, signed(band, c)
