"""JAX, under jit, with several steps in one scan."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bench.peers.case import LONGEST_STRIDE, SHORT_STRIDE, Floats, is_small
from bench.peers.library import MOST_UNROLLED, Array, Arrays, Constants, Form, Library, State, Step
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

    def __init__(self, device: str) -> None:
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_num_cpu_devices", available_threads())
        self._on_cpu = device == "cpu"

    def forms(self, spec: Spec) -> list[Form]:
        if spec.data.mode == "population":
            forms = [Form(dots="unrolled"), Form(dots="broadcast", autodiff=True)]
            forms += [
                replace(form, group=-(-spec.repeats // jax.device_count()), threads=True) for form in forms
            ]
            return [replace(form, stride=SHORT_STRIDE) for form in forms]
        unrolled = [Form(dots="unrolled", sums=sums) for sums in ("joint", "stacked", "matmul")]
        matmuls = [Form(), Form(by_row=True)]
        if not self._on_cpu or is_small(spec):
            forms = [*unrolled, Form(dots="broadcast", sums="broadcast"), *matmuls]
        elif spec.repeats > 1:
            forms = [*unrolled[:2], *(replace(form, group=2, threads=True) for form in unrolled[::2])]
        else:
            narrow = spec.data.dim <= MOST_UNROLLED
            chunked = [unrolled[0] if narrow else matmuls[1], matmuls[0]]
            forms = [*(unrolled[:2] if narrow else matmuls), Form(chunk=1000, threads=True)]
            forms += [replace(form, chunk=4000, threads=True) for form in chunked]
        forms = [replace(form, stride=LONGEST_STRIDE if is_small(spec) else 2) for form in forms]
        if spec.data.mode == "fresh":
            others = [
                replace(forms[0], generator="rbg"),
                replace(forms[0], stride=1, generator="threefry2x32"),
            ]
            return [replace(form, generator="threefry2x32") for form in forms] + others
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

    def compiled(self, step: Step, form: Form, fresh: bool) -> Step:
        def steps(state: State, constants: Constants, samples: Arrays) -> State:
            def scanned(state: State, batch: Arrays) -> tuple[State, None]:
                return step(state, constants, batch if fresh else samples), None

            return jax.lax.scan(scanned, state, samples if fresh else None, length=form.stride)[0]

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

    def gradient_of(self, function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Arrays]:
        return jax.grad(function, (0, 1))
