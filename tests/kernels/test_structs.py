"""Kernels that call each other through a `Part`."""

import numpy as np

from fastneuron.kernels.simd.compiling import kernel
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Struct, call


class Tally(Struct):
    sums: Array


class Caller(Struct):
    adder: Part


@kernel
def add_at(tally, index, amount):
    tally.sums[index] += amount


@kernel
def add_once(caller):
    call(caller.adder, 1, 2.5)


def test_a_part_takes_its_values_from_the_call_and_an_absent_one_does_nothing():
    tally = Tally(np.zeros(2))
    add_once(Caller(Part(add_at, tally, index=0, amount=0.0)))
    add_once(Caller(Part.absent(index=0, amount=0.0)))
    assert tally.sums.tolist() == [0.0, 2.5]
    assert len(add_once.signatures) == 1
