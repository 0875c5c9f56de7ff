"""The small language of a spec's formulas. A formula is parsed as text, and never evaluated as Python.

`reading` turns the text into a pair of `graph` nodes, its real and its imaginary part, with the arithmetic of
`pairs`. `derivatives` adds the nodes of their slopes. `programs` lists nodes as steps, for NumPy or a kernel.
"""

from fastneuron.formulas.reading import FormulaError, read_formula, read_number

__all__ = ["FormulaError", "read_formula", "read_number"]
