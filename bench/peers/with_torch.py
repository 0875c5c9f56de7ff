"""PyTorch, with each step or several compiled as one graph."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch._inductor.config

from bench.peers.case import Floats
from bench.peers.draws import AHEAD, GENERATORS, HALF_WIDTH, IN_TURN, Draws
from bench.peers.library import MOST_UNROLLED, Array, Arrays, Form, Library, completed
from bench.peers.problem import Problem
from fastneuron.activations.exact import Method
from fastneuron.resources import available_threads

_WRAPPER = "C++ wrapper"  # It calls the kernels from C++, and not from Python.
_FUSED, _BROADCAST = Form(dots="unrolled", sums="unrolled"), Form(dots="broadcast", sums="broadcast")
_ROWS = Form(by_row=True)


def _suits_units(problem: Problem, most_sums: int) -> bool:
    """Written out unit by unit, a network's pass is one loop. Its compilation grows with its sums."""
    return problem.is_narrow and problem.width > 1 and 2 * problem.dim * problem.width <= most_sums


class Torch(Library):
    xp = torch
    erf = staticmethod(torch.erf)

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._device = device
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(available_threads())
        torch._inductor.config.cpp.enable_floating_point_contract_flag = "fast"  # fused multiply-add
        torch._inductor.config.max_fusion_size = 512  # all of a large d's sums in one loop
        torch._inductor.config.cpp.max_horizontal_fusion_size = 512
        # Every form and size is a compilation of one function.
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 10_000

    def forms(self, problem: Problem) -> list[Form]:
        if problem.exact:
            dots = "broadcast" if problem.width <= MOST_UNROLLED else "matmul"
            return [Form(dots=dots, sums="unrolled" if problem.terms <= 32 else "broadcast")]
        if not self.on_cpu:
            forms = [_FUSED, replace(_FUSED, sums="stacked"), Form(), _ROWS, _BROADCAST]
        elif problem.is_narrow and _suits_units(problem, 64) and not problem.is_small:
            forms = [replace(_FUSED, by_unit=True)]
        elif (
            problem.is_narrow and problem.mode == "mini-batch" and problem.width == 1 and problem.batch > 512
        ):
            forms = [replace(_FUSED, stride=8, option=_WRAPPER)]
        elif problem.is_narrow:
            forms = [_FUSED] + [Form()] * (problem.width > 1 and not problem.is_small)
        elif problem.is_online:
            forms = [replace(_BROADCAST, by_row=True) if problem.batch == 1 else _ROWS]
        else:
            forms = [Form(), _ROWS]
        return completed(problem, forms, 1, [AHEAD, IN_TURN] if self.on_cpu else ["eager"])

    def other_forms(self, problem: Problem) -> list[Form]:
        usual = self.forms(problem)[0]
        if problem.exact:
            forms = [replace(usual, autodiff=True)] * (problem.exact.method is Method.SECTORS)
            return [replace(usual, option=_WRAPPER), *forms]
        forms = [Form(), _ROWS]
        if problem.is_online:
            forms += [replace(_BROADCAST, by_row=True), replace(usual, stride=8, option=_WRAPPER)]
        elif problem.is_narrow:
            forms += [replace(_FUSED, chunk=problem.cached_chunk(2**16))] * (problem.starts > 1)
        else:
            forms += [Form(chunk=800)] + [replace(_FUSED, sums="matmul"), _FUSED] * (problem.dim <= 32)
        forms += [_FUSED] * problem.is_narrow + [replace(_FUSED, by_unit=True)] * _suits_units(problem, 256)
        return completed(problem, [usual, *forms], 1, [IN_TURN, "eager", "compiled"])

    def placed(self, array: Floats, form: Form, axis: int | None = None) -> torch.Tensor:
        # Dynamo compiles anew for other strides, even those of an axis of one entry.
        return torch.from_numpy(np.array(array, order="C").reshape(-1)).to(self._device).view(array.shape)

    def adopted(self, array: Floats, form: Form, axis: int | None) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def to_host(self, array: torch.Tensor) -> Floats:
        return array.cpu().numpy()

    def draws(self, form: Form, shape: tuple[int, ...], uniform: bool, axis: int | None) -> Draws:
        if form.generator in GENERATORS:
            return super().draws(form, shape, uniform, axis)

        def drawn() -> torch.Tensor:
            if uniform:
                return (torch.rand(shape, device=self._device) - 0.5) * (2 * HALF_WIDTH)
            return torch.randn(shape, device=self._device)

        draw = torch.compile(drawn, dynamic=False) if form.generator == "compiled" else drawn
        return lambda count: (draw() for _ in range(count))

    def compiled(self, steps: Callable[..., Arrays], form: Form) -> Callable[..., Arrays]:
        options = {"cpp_wrapper": form.option == _WRAPPER}
        return torch.compile(steps, fullgraph=True, dynamic=False, options=options)

    def mapped(self, function: Callable[..., Arrays], arrays: Arrays, form: Form) -> Arrays:
        return function(*arrays)  # chunks are a batch axis, which the compiler makes the outer loop

    def gradient_of(self, function: Callable[[Arrays], Array]) -> Callable[[Arrays], Arrays]:
        return torch.func.grad(function)

    def larger(self, array: torch.Tensor, other: Array) -> torch.Tensor:
        return torch.clamp(array, min=other)

    def smaller(self, array: torch.Tensor, other: Array) -> torch.Tensor:
        return torch.clamp(array, max=other)

    def as_type(self, array: torch.Tensor, dtype: str) -> torch.Tensor:
        return array.to(getattr(torch, dtype))
