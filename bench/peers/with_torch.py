"""PyTorch, with each step or several compiled as one graph."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from bench.peers.case import Floats, size_of
from bench.peers.library import Array, Arrays, Form, Library, Step
from fastneuron.resources import available_threads
from fastneuron.spec import Spec


class Torch(Library):
    xp = torch

    def __init__(self, device: str) -> None:
        self._device = device
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(available_threads())
        torch._dynamo.config.recompile_limit = 256  # every form and size is a compilation of one function

    def forms(self, spec: Spec) -> list[Form]:
        if spec.data.mode == "population":
            return [Form(), Form(autodiff=True)]
        forms = [Form(dots="unrolled", sums=sums) for sums in ("unrolled", "stacked")]
        forms += [Form(), Form(by_row=True), Form(dots="broadcast", sums="broadcast")]
        if size_of(spec) < 20_000:
            forms += [replace(forms[0], stride=10)]
        elif spec.repeats == 1:
            forms += [replace(form, chunk=800) for form in forms]
        if spec.data.mode == "fresh":
            return [replace(form, generator=name) for form in forms for name in ("eager", "compiled")]
        return forms

    def to_device(self, array: Floats) -> torch.Tensor:
        return torch.from_numpy(array if array.flags.writeable else np.array(array)).to(
            self._device, memory_format=torch.contiguous_format, copy=True
        )

    def to_host(self, array: torch.Tensor) -> Floats:
        return array.cpu().numpy()

    def normals(self, form: Form, shape: tuple[int, ...]) -> Callable[[], torch.Tensor]:
        def draw() -> torch.Tensor:
            return torch.randn(shape, device=self._device)

        return torch.compile(draw, dynamic=False) if form.generator == "compiled" else draw

    def compiled(self, step: Step, form: Form, fresh: bool) -> Step:
        return torch.compile(super().compiled(step, form, fresh), fullgraph=True, dynamic=False)

    def mapped(self, function: Callable[..., Array], arrays: Arrays, form: Form) -> torch.Tensor:
        return function(*arrays)  # as a batch axis, which the compiler makes the outer loop

    def gradient_of(self, function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Arrays]:
        return torch.func.grad(function, (0, 1))
