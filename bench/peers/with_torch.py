"""PyTorch, with each step or several compiled as one graph."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch._inductor.config

from bench.peers.case import Floats
from bench.peers.library import MOST_UNROLLED, Array, Arrays, Form, Library, Step
from fastneuron.resources import available_threads
from fastneuron.spec import Spec


class Torch(Library):
    xp = torch
    erf = staticmethod(torch.erf)

    def __init__(self, device: str) -> None:
        self._device = device
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(available_threads())
        torch._inductor.config.cpp.enable_floating_point_contract_flag = "fast"  # fused multiply-add
        torch._inductor.config.max_fusion_size = 512  # all of a large d's sums in one loop
        torch._inductor.config.cpp.max_horizontal_fusion_size = 512
        torch._dynamo.config.recompile_limit = 256  # every form and size is a compilation of one function

    def forms(self, spec: Spec) -> list[Form]:
        narrow, width = spec.data.dim <= MOST_UNROLLED, spec.student.width or 1
        if spec.data.mode == "population":
            return [Form(dots="broadcast" if width <= MOST_UNROLLED else "matmul")]
        fused = Form(dots="unrolled", sums="unrolled")
        if self._device != "cpu":
            forms = [fused, replace(fused, sums="stacked"), Form(), Form(by_row=True)]
            forms += [Form(dots="broadcast", sums="broadcast")]
        elif narrow and (width > MOST_UNROLLED or spec.student.activation):
            forms = [fused, Form()]
        elif narrow:
            forms = [fused]
        else:
            forms = [Form(), Form(by_row=True)]
        return [replace(form, generator="eager") for form in forms] if spec.data.mode == "fresh" else forms

    def to_device(self, array: Floats) -> torch.Tensor:
        return torch.from_numpy(array if array.flags.writeable else np.array(array)).to(
            self._device, memory_format=torch.contiguous_format, copy=True
        )

    def to_host(self, array: torch.Tensor) -> Floats:
        return array.cpu().numpy()

    def normals(self, form: Form, shape: tuple[int, ...]) -> Callable[[], torch.Tensor]:
        return lambda: torch.randn(shape, device=self._device)

    def compiled(self, step: Step, form: Form) -> Step:
        return torch.compile(super().compiled(step, form), fullgraph=True, dynamic=False)

    def mapped(self, function: Callable[..., Array], arrays: Arrays, form: Form) -> torch.Tensor:
        return function(*arrays)  # chunks are a batch axis, which the compiler makes the outer loop
