"""NumPy. It is fastest on pieces that stay in the cache, shared out among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from bench.peers.case import LONGEST_STRIDE, Floats, is_small
from bench.peers.library import MOST_UNROLLED, Array, Arrays, Form, Library
from fastneuron.resources import available_threads
from fastneuron.spec import Spec


class NumPy(Library):
    xp = np

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise ValueError(f"NumPy does not run on {device}")
        self._threads = available_threads()
        self._pool, self._blas = ThreadPoolExecutor(self._threads), ThreadpoolController()

    def forms(self, spec: Spec) -> list[Form]:
        if spec.data.mode == "population":
            shared = {"group": -(-spec.repeats // self._threads), "threads": True}
            return [Form(dots="broadcast", **pieces) for pieces in ({}, {"group": 2500}, shared)]
        if spec.repeats > 1:
            return [Form(group=5, threads=True), Form(group=2), Form(dots="unrolled", group=5, threads=True)]
        if is_small(spec):
            forms = [Form(), Form(by_row=True)]
        else:
            forms = [Form(chunk=chunk, threads=True) for chunk in (32_000, 8000, 2000)]
            forms += [Form(chunk=8000), Form(by_row=True, chunk=16_000, threads=True)]
            forms += [Form()] * (spec.data.dim > MOST_UNROLLED)  # BLAS has its own threads
        if spec.data.mode == "fresh":
            stride = LONGEST_STRIDE if is_small(spec) else 1
            return [replace(form, stride=stride, generator="SFC64") for form in forms]
        return forms

    def to_device(self, array: Floats) -> Floats:
        return np.array(array, order="C")

    def to_host(self, array: Floats) -> Floats:
        return array

    def normals(self, form: Form, shape: tuple[int, ...]) -> Callable[[], Floats]:
        values = np.empty(shape)
        shares = np.array_split(values.reshape(-1), self._threads if form.threads else 1)
        generators = np.random.Generator(np.random.SFC64(0)).spawn(len(shares))
        each = self._pool.map if form.threads else map

        def draw() -> Floats:
            list(each(lambda generator, share: generator.standard_normal(out=share), generators, shares))
            return values

        return draw

    def mapped(self, function: Callable[..., Array], arrays: Arrays, form: Form) -> Floats:
        def results(share: range) -> list[Floats]:
            return [function(*(array[index] for array in arrays)) for index in share]

        pieces = range(len(arrays[0]))
        if not form.threads:
            return np.stack(results(pieces))
        size = -(-len(pieces) // self._threads)
        with self._blas.limit(limits=1):
            shares = self._pool.map(results, (pieces[first : first + size] for first in pieces[::size]))
            return np.stack([result for share in shares for result in share])

    def masked(self, mask: Array, values: Array) -> Floats:
        return mask * values  # np.where branches on each element
