"""JAX, under jit, with several steps in one scan."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from bench.peers.case import LONGEST_STRIDE, Floats, size_of
from bench.peers.library import Array, Arrays, Constants, Form, Library, State, Step
from fastneuron.spec import Spec


class Jax(Library):
    xp = jnp

    def __init__(self, device: str) -> None:
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", device)
        self._on_cpu = device == "cpu"

    def forms(self, spec: Spec) -> list[Form]:
        small = size_of(spec) < 20_000
        if spec.data.mode == "population":
            forms = [Form(), Form(autodiff=True), Form(group=500)]
            return [replace(form, stride=10) for form in forms]
        forms = [Form(dots="unrolled", sums=sums) for sums in ("joint", "unrolled", "stacked")]
        forms += [Form(), Form(by_row=True), Form(dots="broadcast", sums="broadcast")]
        forms += [Form(dots="unrolled")]
        if self._on_cpu and not small:
            pieces = {"group": 2} if spec.repeats > 1 else {"chunk": 4000}
            forms += [replace(form, **pieces) for form in forms]
        forms = [replace(form, stride=LONGEST_STRIDE if small else 2) for form in forms]
        if spec.data.mode == "fresh":
            return [replace(form, generator=name) for form in forms for name in ("threefry2x32", "rbg")]
        return forms

    def to_device(self, array: Floats) -> Array:
        return jnp.asarray(np.array(array, order="C"))

    def to_host(self, array: Array) -> Floats:
        return np.asarray(array)

    def normals(self, form: Form, shape: tuple[int, ...]) -> Callable[[], Array]:
        key, calls = jax.random.key(0, impl=form.generator or None), itertools.count()
        draw = jax.jit(lambda call: jax.random.normal(jax.random.fold_in(key, call), shape))
        return lambda: draw(next(calls))

    def compiled(self, step: Step, form: Form, fresh: bool) -> Step:
        def steps(state: State, constants: Constants, samples: Arrays) -> State:
            def scanned(state: State, batch: Arrays) -> tuple[State, None]:
                return step(state, constants, batch if fresh else samples), None

            return jax.lax.scan(scanned, state, samples if fresh else None, length=form.stride)[0]

        return jax.jit(steps)

    def mapped(self, function: Callable[..., Array], arrays: Arrays, form: Form) -> Array:
        return jax.lax.map(lambda piece: function(*piece), arrays)

    def joint_sums(self, terms: Sequence[Array]) -> Sequence[Array]:
        def add(left: list[Array], right: list[Array]) -> list[Array]:
            return [a + b for a, b in zip(left, right, strict=True)]

        return jax.lax.reduce(list(terms), [np.float64(0)] * len(terms), add, [terms[0].ndim - 1])

    def gradient_of(self, function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Arrays]:
        return jax.grad(function, (0, 1))
