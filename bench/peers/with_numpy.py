"""NumPy. It is fastest on pieces that stay in the cache, shared out among threads, and updated in place."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.linalg.blas import dgemm
from threadpoolctl import ThreadpoolController

from bench.peers.case import Floats
from bench.peers.draws import AHEAD, GENERATORS
from bench.peers.library import Array, Arrays, Form, Library, Product, completed
from bench.peers.problem import Problem
from fastneuron.resources import available_threads

_BLAS_THREADS = "BLAS's own threads"
_LONGEST_STRIDE = 128
_LEAST_SHARED = 2**16  # With fewer products in a step, threads only wait for the GIL.
_LEAST_LOOPED = 2048  # For fewer weights in a start, one more pass over them is quicker than a call of BLAS.


class NumPy(Library):
    xp = np
    erf = staticmethod(special.erf)

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise ValueError(f"NumPy does not run on {device}")
        super().__init__(device)
        self._threads = available_threads()
        self._pool = ThreadPoolExecutor(self._threads)

    def forms(self, problem: Problem) -> list[Form]:
        cores, share = self._threads, -(-problem.starts // self._threads)
        if problem.exact:
            dots = "matmul" if problem.width > 8 else "broadcast"
            forms = [
                Form(dots=dots, sums=sums) for sums in ["unrolled", "broadcast"][: 1 + bool(problem.terms)]
            ]
            forms += [replace(forms[0], group=share, cores=cores)]
        elif problem.is_online:
            plain, cached = Form(by_row=not problem.is_narrow), min(share, problem.cached_group(2**16))
            forms = [replace(plain, sums="in place" if problem.can_step_in_place else "matmul")]
            # SciPy's BLAS, which subtracts in place, holds the GIL and has threads apart from NumPy's.
            if problem.starts * problem.width * problem.batch * problem.dim > _LEAST_SHARED:
                forms += [replace(plain, group=group, cores=cores) for group in (share, cached)]
                forms += [replace(forms[0], group=cached), replace(plain, option=_BLAS_THREADS)]
        else:
            forms = [Form(chunk=problem.cached_chunk(numbers), cores=cores) for numbers in (2**16, 2**18)]
            forms += [Form(by_row=True, option=_BLAS_THREADS)] * (not problem.is_narrow)
        return completed(problem, forms, _LONGEST_STRIDE, GENERATORS)

    def other_forms(self, problem: Problem) -> list[Form]:
        cores = self._threads
        if problem.exact:
            forms = [Form(dots=dots, sums="unrolled", group=2500) for dots in ("broadcast", "matmul")]
        else:
            forms = [
                Form(group=5, cores=cores),
                Form(group=2),
                Form(),
                Form(by_row=True),
                Form(option=_BLAS_THREADS),
            ]
            forms += [Form(dots="unrolled", group=5, cores=cores)] * problem.is_narrow
        if not (problem.exact or problem.is_online):
            forms += [Form(chunk=chunk, cores=cores) for chunk in (32_000, 8000, 2000)]
            forms += [Form(chunk=8000), Form(by_row=True, chunk=16_000, cores=cores)]
        return completed(problem, forms, _LONGEST_STRIDE, [AHEAD])

    def placed(self, array: Floats, form: Form, axis: int | None = None) -> Floats:
        return np.array(array, order="C")

    def adopted(self, array: Floats, form: Form, axis: int | None) -> Floats:
        return array

    def to_host(self, array: Floats) -> Floats:
        return array

    def compiled(self, steps: Callable[..., Arrays], form: Form) -> Callable[..., Arrays]:
        if form.option != _BLAS_THREADS:
            return steps
        return ThreadpoolController().wrap(limits=self._threads, user_api="blas")(steps)

    def scanned(
        self, step: Callable[[Arrays, Arrays], Arrays], state: Arrays, own: Arrays, form: Form
    ) -> Arrays:
        for each in zip(*own, strict=True):
            state = step(state, each)
        return state

    def mapped(self, function: Callable[..., Arrays], arrays: Arrays, form: Form) -> Arrays:
        def results(share: range) -> list[Arrays]:
            return [function(*(array[index] for array in arrays)) for index in share]

        pieces = range(len(arrays[0]))
        size = len(pieces) // form.cores
        each = self._pool.map if form.cores > 1 else map
        shares = each(results, (pieces[first : first + size] for first in pieces[::size]))
        return tuple(map(np.stack, zip(*(result for share in shares for result in share), strict=True)))

    def taken(self, table: Floats, indices: Array) -> Floats:
        return table.take(indices, 0)

    def contracted(self, subscripts: str, left: Floats, right: Floats) -> Floats:
        return np.einsum(subscripts, left, right, optimize=True)  # through BLAS

    def masked(self, mask: Array, values: Array) -> Floats:
        return mask * values  # np.where branches on each element

    def inner(self, left: Floats, right: Floats) -> Floats:
        return left * right if left.shape[-1] == 1 else np.vecdot(left, right)[..., None]

    def over_units(self, outputs: Floats, values: Floats) -> Floats:
        return outputs * values if values.shape[-2] == 1 else outputs.mT @ values

    def less(self, value: Floats, rate: float, direction: Floats | Product) -> Floats:
        if not isinstance(direction, Product):
            value -= rate * direction
            return value
        left, right = direction
        if len(right) == 1:
            _subtract_product(
                value.reshape(-1, value.shape[-1]), rate, left.reshape(-1, left.shape[-1]), right[0]
            )
        elif value[0].size >= _LEAST_LOOPED:
            for each in zip(value, left, right, strict=True):
                _subtract_product(each[0], rate, *each[1:])
        else:
            value -= (rate * left) * right if left.shape[-1] == 1 else (rate * left) @ right
        return value

    def blended(self, value: Floats, share: float, addend: Floats) -> Floats:
        value *= share
        value += addend
        return value


def _subtract_product(value: Floats, rate: float, left: Floats, right: Floats) -> None:
    """BLAS takes its matrices by column, and so gets the transposes."""
    dgemm(-rate, right.T, left.T, 1.0, value.T, overwrite_c=True)
