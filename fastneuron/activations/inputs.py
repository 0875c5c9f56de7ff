"""The inputs of every activation's formula: the two parts of z = a − i·c, and the parameter p."""

from fastneuron.formulas.graph import Node, negate
from fastneuron.formulas.pairs import ComplexTerm

INPUTS = A, C, P = Node("a"), Node("c"), Node("p")
VARIABLES = {"a": ComplexTerm(A), "z": ComplexTerm(A, negate(C)), "p": ComplexTerm(P)}
