"""NumPy. It is fastest on pieces that stay in the cache, shared out among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from bench.peers.case import LONGEST_STRIDE, Floats
from bench.peers.library import Array, Arrays, Form, Library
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
            return [Form(), Form(group=2500), Form(group=-(-spec.repeats // self._threads), threads=True)]
        if spec.repeats > 1:
            return [Form(group=1), Form(group=2), Form(group=4, threads=True), Form(group=10, threads=True)]
        forms = [Form(), Form(by_row=True)]
        if spec.data.samples > 20_000:
            pieces = [(32_000, True), (8000, True), (64_000, True), (8000, False), (2000, False)]
            forms = [Form(chunk=chunk, threads=threads) for chunk, threads in pieces] + forms[:1]
            forms += [Form(by_row=True, chunk=16_000, threads=True)]
        if spec.data.mode == "fresh":
            stride = LONGEST_STRIDE if spec.data.samples < 1000 else 1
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
