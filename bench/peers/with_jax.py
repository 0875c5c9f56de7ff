"""JAX, under jit, with many steps in one scan."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bench.peers.case import Floats
from bench.peers.draws import AHEAD, GENERATORS, HALF_WIDTH, Draws
from bench.peers.library import MOST_UNROLLED, Array, Arrays, Form, Library, completed
from bench.peers.problem import Problem
from fastneuron.activations.exact import Method
from fastneuron.resources import available_threads

_LEAST_SHARED = 2**17  # With fewer products in a step, one core may be quicker than all.
_UNROLLED = "scan unrolled 4 times"
_ONE_KERNEL = "the loop as one kernel"
_JOINT, _STACKED, _MIXED = (Form(dots="unrolled", sums=sums) for sums in ("joint", "stacked", "matmul"))
_BROADCAST, _ROWS = Form(dots="broadcast", sums="broadcast"), Form(by_row=True)


def _whole(form: Form) -> Form:
    return replace(form, option=_ONE_KERNEL)


def _as_one_kernel(loop: Callable[..., Arrays]) -> Callable[..., Arrays]:
    """XLA calls a kernel for each operation of each turn. It marks only tiny loops like this by itself."""
    return xla_metadata_call(loop, xla_cpu_small_call="true", inlineable="false")


def _mesh(form: Form) -> Mesh:
    """XLA keeps a loop on one core, so each core is made a device with a share of the pieces."""
    return Mesh(jax.devices()[: form.cores], ("cores",))


def _sharding(form: Form, axes: int, axis: int | None) -> NamedSharding | None:
    if form.cores == 1:
        return None
    return NamedSharding(
        _mesh(form), PartitionSpec(*[] if axis is None else [*[None] * (axis % axes), "cores"])
    )


class Jax(Library):
    xp = jnp
    erf = staticmethod(jax.lax.erf)

    def __init__(self, device: str) -> None:
        super().__init__(device)
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_num_cpu_devices", available_threads())
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("fastneuron-bench"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    def forms(self, problem: Problem) -> list[Form]:
        narrow, cores = problem.is_narrow, jax.device_count()
        if not self.on_cpu:
            forms = [_JOINT, _STACKED, _MIXED, _BROADCAST, Form(), _ROWS]
        elif problem.exact or problem.is_online:
            plain = _exact_forms(problem) if problem.exact else _online_forms(problem)
            forms = [replace(form, group=-(-problem.starts // cores), cores=cores) for form in plain]
            if problem.starts * problem.width * problem.batch * problem.dim < _LEAST_SHARED:
                forms += plain[:2]
            if not problem.exact and (cached := problem.cached_group(2**16)) < forms[0].group:
                forms += [replace(form, group=cached, cores=cores) for form in plain[:2]]
        else:
            chunks = {"chunk": problem.cached_chunk(2**15), "cores": cores}
            forms = [Form(**chunks), replace(_whole(_JOINT) if narrow else _ROWS, **chunks)]
            forms += [_ROWS] * (not narrow)
        return completed(problem, forms, problem.stride, GENERATORS)

    def other_forms(self, problem: Problem) -> list[Form]:
        usual, cores = self.forms(problem), jax.device_count()
        forms = [replace(form, group=0, chunk=0, option="") for form in usual]
        forms += [replace(form, option=option) for form in usual for option in ("", _UNROLLED)]
        if problem.exact:
            autodiff = Form(dots="broadcast", autodiff=True, group=usual[0].group, cores=cores)
            forms += [autodiff, replace(autodiff, group=0)] * (problem.exact.method is Method.SECTORS)
        else:
            plain = [_JOINT, _STACKED, _MIXED] * problem.is_narrow + [Form(), _ROWS]
            forms += [*plain, *(replace(form, group=2, cores=cores) for form in plain[::2])]
        if problem.is_online and not problem.exact:
            others = [replace(_BROADCAST, by_row=not problem.is_narrow)] + [_STACKED] * problem.is_narrow
            forms += [replace(form, group=usual[0].group, cores=cores) for form in others]
        elif not problem.exact:
            forms += [Form(chunk=chunk, cores=cores) for chunk in (1000, 4000)]
            forms += [replace(_whole(_JOINT), chunk=usual[0].chunk, cores=cores)] * (problem.dim <= 32)
        return completed(problem, [usual[0], *forms], problem.stride, [AHEAD, "threefry2x32", "rbg"])

    def placed(self, array: Floats, form: Form, axis: int | None = None) -> Array:
        return self.adopted(np.array(array, order="C"), form, axis)

    def adopted(self, array: Floats, form: Form, axis: int | None) -> Array:
        return jax.device_put(array, _sharding(form, array.ndim, axis))

    def to_host(self, array: Array) -> Floats:
        return np.array(array)

    def wait(self, array: Array) -> None:
        array.block_until_ready()

    def draws(self, form: Form, shape: tuple[int, ...], uniform: bool, axis: int | None) -> Draws:
        if form.generator in GENERATORS:
            return super().draws(form, shape, uniform, axis)
        seed, calls = jax.random.key(0, impl=form.generator or None), itertools.count()

        def drawn(call: Array) -> Array:
            key = jax.random.fold_in(seed, call)
            if uniform:
                return jax.random.uniform(key, shape, minval=-HALF_WIDTH, maxval=HALF_WIDTH)
            return jax.random.normal(key, shape)

        draw = jax.jit(drawn, out_shardings=_sharding(form, len(shape), axis))
        return lambda count: (draw(next(calls)) for _ in range(count))

    def compiled(self, steps: Callable[..., Arrays], form: Form) -> Callable[..., Arrays]:
        # XLA hands large products and sums to the library YNNPACK, which one kernel cannot call.
        options = {"xla_cpu_experimental_ynn_fusion_type": ""} if form.option == _ONE_KERNEL else {}
        rounding = {"xla_allow_excess_precision": False}  # It would skip the rounding of float32 samples.
        return jax.jit(steps, donate_argnums=0, compiler_options=options | rounding)

    def scanned(
        self, step: Callable[[Arrays, Arrays], Arrays], state: Arrays, own: Arrays, form: Form
    ) -> Arrays:
        def scan(state: Arrays, own: Arrays) -> Arrays:
            unroll = 4 if form.option == _UNROLLED else 1
            return jax.lax.scan(lambda state, own: (step(state, own), None), state, own, unroll=unroll)[0]

        return (_as_one_kernel(scan) if form.option == _ONE_KERNEL and not form.chunk else scan)(state, own)

    def mapped(self, function: Callable[..., Arrays], arrays: Arrays, form: Form) -> Arrays:
        def in_turn(*shares: Array) -> Arrays:
            return jax.lax.map(lambda piece: function(*piece), shares)

        loop = _as_one_kernel(in_turn) if form.option == _ONE_KERNEL and form.chunk else in_turn
        if form.cores == 1:
            return loop(*arrays)
        split = PartitionSpec("cores")
        return jax.shard_map(loop, mesh=_mesh(form), in_specs=split, out_specs=split, check_vma=False)(
            *arrays
        )

    def gradient_of(self, function: Callable[[Arrays], Array]) -> Callable[[Arrays], Arrays]:
        return jax.grad(function)

    def joint_sums(self, terms: Sequence[Array]) -> Sequence[Array]:
        def add(left: list[Array], right: list[Array]) -> list[Array]:
            return [a + b for a, b in zip(left, right, strict=True)]

        return jax.lax.reduce(list(terms), [np.float64(0)] * len(terms), add, [terms[0].ndim - 1])

    def taken(self, table: Array, indices: Array) -> Array:
        rows = jax.lax.GatherDimensionNumbers((indices.ndim,), (0,), (0,))
        return jax.lax.gather(table, indices[..., None], rows, (1, table.shape[1]), mode="promise_in_bounds")


def _exact_forms(problem: Problem) -> list[Form]:
    is_short, sums = 0 < problem.terms <= 64, "broadcast" if problem.terms else "matmul"
    forms = [_whole(Form(dots="unrolled", sums=sums))] * (
        problem.is_narrow and problem.width <= MOST_UNROLLED
    )
    forms += [Form(sums=sums), _whole(Form(sums=sums))] * (problem.width > 1 or not problem.is_narrow)
    return forms + [replace(form, sums="unrolled") for form in forms[: 2 * is_short]]


def _online_forms(problem: Problem) -> list[Form]:
    """One kernel has only plain loops for its products, which win while one side of them is short."""
    matmul, broadcast = (replace(form, by_row=not problem.is_narrow) for form in (Form(), _BROADCAST))
    forms = [_whole(_JOINT), matmul] if problem.is_narrow else [matmul]
    is_thin = problem.batch <= 8 or problem.width * (1 if problem.own_samples else problem.starts) <= 4
    return forms + [_whole(matmul), _whole(broadcast)] * is_thin
