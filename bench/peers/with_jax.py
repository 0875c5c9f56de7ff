"""JAX, under jit, with several steps in one scan."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bench.peers.case import Floats, is_small, longest_stride
from bench.peers.library import (
    MOST_UNROLLED,
    Array,
    Arrays,
    Constants,
    Form,
    Library,
    State,
    Step,
    cached_chunk,
)
from bench.peers.update import piece_size
from fastneuron.resources import available_threads
from fastneuron.spec import Spec


def _mesh(pieces: int) -> Mesh:
    """XLA keeps a loop on one core, so each core is made a device with a share of the pieces."""
    return Mesh(jax.devices()[: piece_size(pieces, jax.device_count())], ("cores",))


def _sharding(form: Form, shape: tuple[int, ...]) -> NamedSharding | None:
    if not form.chunk:
        return None
    return NamedSharding(_mesh(shape[-3]), PartitionSpec(*[None] * (len(shape) - 3), "cores"))


class Jax(Library):
    xp = jnp
    erf = staticmethod(jax.lax.erf)

    def __init__(self, device: str) -> None:
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_num_cpu_devices", available_threads())
        self._on_cpu = device == "cpu"

    def forms(self, spec: Spec) -> list[Form]:
        narrow, width = spec.data.dim <= MOST_UNROLLED, spec.student.width or 1
        joint, stacked, mixed = (Form(dots="unrolled", sums=sums) for sums in ("joint", "stacked", "matmul"))
        broadcast = Form(dots="broadcast", sums="broadcast")
        shared = {"group": -(-spec.repeats // jax.device_count()), "threads": True}
        if spec.data.mode == "population":
            dots = ["unrolled"] * (narrow and width <= MOST_UNROLLED) + ["matmul"] * (width > 1 or not narrow)
            forms = [Form(dots=each, **shared) for each in dots]
        elif not self._on_cpu:
            forms = [joint, stacked, mixed, broadcast, Form(), Form(by_row=True)]
        elif spec.mini_batch:
            forms = [replace(form, **shared) for form in (broadcast, stacked, Form())]
        elif is_small(spec):
            forms = [joint, stacked, Form()]
        else:
            chunks = {"chunk": cached_chunk(spec, 2**15), "threads": True}
            forms = [Form(**chunks), replace(joint if narrow else Form(by_row=True), **chunks)]
            forms += [Form(by_row=True)] * (not narrow)
        forms = [replace(form, stride=longest_stride(spec)) for form in forms]
        if spec.data.mode == "fresh":
            threefry = [replace(form, generator="threefry2x32") for form in forms]
            return [*threefry, replace(forms[0], generator="rbg")]
        return forms

    def to_device(self, array: Floats) -> Array:
        return jnp.asarray(np.array(array, order="C"))

    def placed(self, samples: Floats, form: Form) -> Array:
        return jax.device_put(np.array(samples, order="C"), _sharding(form, samples.shape))

    def to_host(self, array: Array) -> Floats:
        return np.asarray(array)

    def normals(self, form: Form, shape: tuple[int, ...]) -> Callable[[], Array]:
        key, calls = jax.random.key(0, impl=form.generator or None), itertools.count()
        draw = jax.jit(
            lambda call: jax.random.normal(jax.random.fold_in(key, call), shape),
            out_shardings=_sharding(form, shape),
        )
        return lambda: draw(next(calls))

    def compiled(self, step: Step, form: Form) -> Step:
        def steps(state: State, constants: Constants, stored: Arrays, own: Arrays) -> State:
            def scanned(state: State, own: Arrays) -> tuple[State, None]:
                return step(state, constants, stored, own), None

            return jax.lax.scan(scanned, state, own, length=form.stride)[0]

        return jax.jit(steps)

    def mapped(self, function: Callable[..., Array], arrays: Arrays, form: Form) -> Array:
        def in_turn(*shares: Array) -> Array:
            return jax.lax.map(lambda piece: function(*piece), shares)

        split = PartitionSpec("cores")
        return jax.shard_map(
            in_turn, mesh=_mesh(len(arrays[0])), in_specs=split, out_specs=split, check_vma=False
        )(*arrays)

    def joint_sums(self, terms: Sequence[Array]) -> Sequence[Array]:
        def add(left: list[Array], right: list[Array]) -> list[Array]:
            return [a + b for a, b in zip(left, right, strict=True)]

        return jax.lax.reduce(list(terms), [np.float64(0)] * len(terms), add, [terms[0].ndim - 1])

    def taken(self, table: Array, indices: Array) -> Array:
        return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
