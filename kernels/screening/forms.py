"""Forms: the samples left off a list, summed up so that a step need not visit them.

Let θ be a unit's weights and bias, o its output weight, and θ₀ and o₀ those at the anchor. While a sample
keeps its gates, its residual is v·φ, with the *offsets* v = (o·θ − o₀·θ₀ of each unit, 1) and the *features*
φ = (gate·x of each unit, the residual at the anchor). So the *form* Σ φ·φᵀ gives the frozen samples' slopes
as v·form, and their squared residuals as v·form·v. Its corner is the sum of squared residuals at the anchor.

A banded list needs sums of residual·x with two more *kinds* of weight in place of the gate: K's value, and
that times sign(c). So its form has two more sets of `size` columns.
"""

from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, EXTRAS, OUTPUT, PARAMETER, add_coordinate
from fastneuron.kernels.passes.tiles import sector_in
from fastneuron.kernels.screening.records import WINDOW, Screening
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast
from fastneuron.kernels.simd.memory import Array, load, load_run, store, store_run
from fastneuron.kernels.simd.primitives import fma
from fastneuron.kernels.simd.structs import Record

BANDED_KINDS = 3  # of weight in a banded form; a plain one has 1


@inlined
def columns_of(screening: Screening, plan: Record, tier: int) -> int:
    """How many columns a tier's form has in use."""
    return screening.size * (BANDED_KINDS if load(plan.banded, tier) else 1)


@inlined
def _evaluate(screening: Screening, plan: Record, frozen: Record, tier: int, point: Array) -> float:
    """Write v times the tier's form to `frozen.slopes`, and return the frozen samples' squared residuals."""
    width, count, output = screening.shape.width, screening.coordinates, 2 * screening.shape.dim + OUTPUT
    offsets, forms, anchors = frozen.offsets, frozen.forms, plan.anchors
    for unit in range(width):
        now, then = load(point, (unit, output)), load(anchors, (tier, unit, output))
        for k in range(count):
            offset = now * load(point, (unit, k)) - then * load(anchors, (tier, unit, k))
            store(offsets, unit * count + k, offset)
    store(offsets, width * count, 1.0)
    for column in range(0, columns_of(screening, plan, tier), LANES):
        even = odd = broadcast(0.0)  # Two sums, so that neither waits for its last addition.
        for row in range(0, screening.size, 2):
            even = fma(load(offsets, row), load_run(forms, (tier, row, column)), even)
            odd = fma(load(offsets, row + 1), load_run(forms, (tier, row + 1, column)), odd)
        store_run(frozen.slopes, column, even + odd)
    squares = 0.0
    for row in range(width * count + 1):
        squares = fma(load(offsets, row), load(frozen.slopes, row), squares)
    return max(squares, 0.0)


@inlined
def nest_form(screening: Screening, plan: Record, frozen: Record, tier: int) -> None:
    """Complete a tier's form, so that it stands for all samples that are not on the tier's list.

    It comes with the samples that its own anchor pass froze, and only the lower triangle of their first kind.
    This mirrors that triangle, and adds the parent's form. Moving that to the new anchor changes only its
    residuals, and so only its last row, which becomes its slopes at the new anchor.
    """
    forms, last = frozen.forms, screening.shape.width * screening.coordinates
    for row in range(last + 1):
        for column in range(row):
            store(forms, (tier, column, row), load(forms, (tier, row, column)))
    if tier == 1:
        return
    store(frozen.slopes, last, _evaluate(screening, plan, frozen, tier - 1, plan.anchors[tier]))
    inherited = columns_of(screening, plan, tier - 1)
    for row in range(last + 1):
        own = forms[tier, row]
        parents = forms[tier - 1, row] if row < last else frozen.slopes
        for column in range(0, inherited - LANES + 1, LANES):
            store_run(own, column, load_run(own, column) + load_run(parents, column))
        for column in range(inherited - inherited % LANES, inherited):
            store(own, column, load(own, column) + load(parents, column))
    for row in range(last):
        store(forms, (tier, row, last), load(forms, (tier, last, row)))


@inlined
def _add(gradient: Array, unit: int, k: int, value: float) -> None:
    store(gradient, (unit, k), load(gradient, (unit, k)) + value)


@inlined
def _add_bands(screening: Screening, start: Record, work: Record, slopes: Array, unit: int) -> None:
    """Add a unit's edge terms from the frozen samples in its bands to the start's gradient.

    These are the terms of `sample_terms` in `maths/sector.py`. They are linear in residual·x, so they follow
    from the two further kinds of columns in `slopes`.
    """
    dim, point, gradient = screening.shape.dim, start.point, start.gradient
    sector = sector_in(work.sectors, unit)
    along, across = sector.edge_unit * sector.sine, -sector.edge_unit * sector.cosine
    band = screening.size + unit * screening.coordinates
    signed = band + screening.size  # The unit's columns of the two kinds begin at `band` and `signed`.
    a = c = 0.0
    for k in range(dim):
        band_re, band_im = load(slopes, band + k), load(slopes, band + dim + k)
        signed_re, signed_im = load(slopes, signed + k), load(slopes, signed + dim + k)
        _add(gradient, unit, k, along * band_re - across * signed_im)
        _add(gradient, unit, dim + k, along * band_im + across * signed_re)
        w_re, w_im = load(point, (unit, k)), load(point, (unit, dim + k))
        a = add_coordinate(a, 0.0, w_re, w_im, band_re, band_im)[0]
        c = add_coordinate(0.0, c, w_re, w_im, signed_re, signed_im)[1]
    if screening.coordinates > 2 * dim:
        band_one, signed_one = load(slopes, band + 2 * dim), load(slopes, signed + 2 * dim)
        _add(gradient, unit, 2 * dim + BIAS_RE, along * band_one)
        _add(gradient, unit, 2 * dim + BIAS_IM, across * signed_one)
        a = fma(load(point, (unit, 2 * dim + BIAS_RE)), band_one, a)
        c = fma(load(point, (unit, 2 * dim + BIAS_IM)), signed_one, c)
    _add(gradient, unit, 2 * dim + PARAMETER, sector.edge_unit * (a * sector.cosine + c * sector.sine))


@kernel
def add_frozen(screening: Screening, index: int) -> None:
    """Add the frozen samples' share to the start's sums, before these are turned into means.

    It also notes the start's point and windows in tier 0 of its plan, for `track_motion` after the step.
    """
    start, work, plan = screening.starts[index], screening.work[index], screening.plans[index]
    frozen, point, inputs = screening.frozen[index], start.point, 2 * screening.shape.dim
    if work.tier:
        start.loss += _evaluate(screening, plan, frozen, work.tier, point)
        for unit in range(screening.shape.width):
            by_output = 0.0
            for k in range(screening.coordinates):
                slope = load(frozen.slopes, unit * screening.coordinates + k)
                _add(start.gradient, unit, k, slope)
                by_output = fma(load(point, (unit, k)), slope, by_output)
            _add(start.gradient, unit, inputs + OUTPUT, by_output)
            if load(plan.banded, work.tier):
                _add_bands(screening, start, work, frozen.slopes, unit)
    for unit in range(screening.shape.width):
        store(plan.margins, (0, unit, WINDOW), sector_in(work.sectors, unit).window)
        for k in range(inputs + EXTRAS):
            store(plan.anchors, (0, unit, k), load(point, (unit, k)))
