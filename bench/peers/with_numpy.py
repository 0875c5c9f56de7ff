"""NumPy. It is fastest on pieces that stay in the cache, shared out among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from scipy import special

from bench.peers.case import Floats, is_small, longest_stride
from bench.peers.library import Array, Arrays, Form, Library, cached_chunk
from fastneuron.resources import available_threads
from fastneuron.spec import Spec


class NumPy(Library):
    xp = np
    erf = staticmethod(special.erf)

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise ValueError(f"NumPy does not run on {device}")
        self._threads = available_threads()
        self._pool = ThreadPoolExecutor(self._threads)

    def forms(self, spec: Spec) -> list[Form]:
        shared = {"group": -(-spec.repeats // self._threads), "threads": True}
        if spec.data.mode == "population":
            dots = "matmul" if (spec.student.width or 1) > 8 else "broadcast"
            return [Form(dots=dots, **shared), Form(dots=dots)]
        if spec.mini_batch or is_small(spec):
            forms = [Form()]
        else:
            forms = [Form(chunk=cached_chunk(spec, numbers), threads=True) for numbers in (2**16, 2**18)]
        if spec.data.mode == "fresh":
            stride = longest_stride(spec) if is_small(spec) else 1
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
        shares = self._pool.map(results, (pieces[first : first + size] for first in pieces[::size]))
        return np.stack([result for share in shares for result in share])

    def taken(self, table: Floats, indices: Array) -> Floats:
        return table.take(indices, 0)

    def contracted(self, subscripts: str, left: Floats, right: Floats) -> Floats:
        return np.einsum(subscripts, left, right, optimize=True)  # through BLAS

    def masked(self, mask: Array, values: Array) -> Floats:
        return mask * values  # np.where branches on each element
