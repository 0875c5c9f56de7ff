"""Numba's internals: each one that we rely on exists, and `kernels/simd/internals.py` lists them all.

The source is read as text. So these tests need only Numba and pytest, and work when fastneuron cannot be
imported: `pytest --noconftest -o addopts= tests/kernels/test_numba_internals.py`.
"""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SIMD, CUDA = ROOT / "kernels/simd", ROOT / "kernels/cuda"
LISTING = SIMD / "internals.py"
SOURCES = {
    path: list(ast.walk(ast.parse(path.read_text("utf-8"))))
    for folder in ("fastneuron", "kernels")
    for path in (ROOT / folder).rglob("*.py")
    if not path.is_relative_to(ROOT / "fastneuron/kernels")
}
IN_SIMD = [node for path in SOURCES if path.parent == SIMD and path != LISTING for node in SOURCES[path]]

# Numba's manual documents these. Whatever uses `numba.extending` is handed internal objects.
PUBLIC = r"numba(\.(__version__|njit|typeof|from_dtype|types|core\.event(\..*)?))?"
PUBLIC_IN = {SIMD: r"numba\.extending\.[a-zA-Z]\w*", CUDA: r"numba\.cuda(\..*)?"}  # The second is numba-cuda.


def numba_names(nodes):
    """The dotted names that these nodes import from Numba, or reach through `numba.`."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            names.add(f"{node.value.id}.{node.attr}")
    return {name for name in names if name.split(".")[0] == "numba"}


def listed_attributes():
    (table,) = (node.value for node in SOURCES[LISTING] if ast.unparse(node).startswith("ATTRIBUTES = "))
    return [(owner, name) for owner, names in ast.literal_eval(table).items() for name in names.split()]


ATTRIBUTES = listed_attributes()
IMPORTS = [tuple(name.rsplit(".", 1)) for name in sorted(numba_names(SOURCES[LISTING]))]


def has(owner, name):
    """Whether a module or class has this attribute, or the class sets it on its instances."""
    if hasattr(owner, name):
        return True
    classes = [each for each in getattr(owner, "__mro__", ()) if each.__module__.startswith("numba")]
    return any(re.search(rf"\bself\.{re.escape(name)} = ", inspect.getsource(each)) for each in classes)


@pytest.mark.parametrize(("owner", "name"), IMPORTS + ATTRIBUTES)
def test_numba_has_the_name(owner, name):
    assert has(pkgutil.resolve_name(owner), name), f"this Numba has no {owner}.{name}"


def test_only_the_listing_imports_internals():
    found = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in SOURCES.keys() - {LISTING}
        for name in numba_names(SOURCES[path])
        if not re.fullmatch(f"{PUBLIC}|{PUBLIC_IN.get(path.parent, PUBLIC)}", name)
    ]
    assert not found


def test_nothing_outside_simd_uses_the_listing_or_a_private_attribute_of_numba():
    private = {name for _, name in ATTRIBUTES if name.startswith("_")} | {"magic_tuple", "overloads"}

    def is_internal(node):
        if isinstance(node, ast.Import | ast.ImportFrom):
            return bool(re.search(r"\bsimd\b.*\binternals\b", ast.unparse(node)))
        return isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"

    outside = [path for path in SOURCES if path.parent != SIMD]
    assert not [f"{path}:{node.lineno}" for path in outside for node in SOURCES[path] if is_internal(node)]


def test_the_attributes_that_simd_uses_are_listed():
    """It sees what is asked of Numba's usual objects, and each private name that `simd/` never defines."""
    attributes = [node for node in IN_SIMD if isinstance(node, ast.Attribute)]
    own = {node.name for node in IN_SIMD if isinstance(node, ast.FunctionDef)}
    own |= {n.attr for n in attributes if isinstance(n.ctx, ast.Store) and ast.unparse(n.value) == "self"}
    of_numba = r"(.*[._])?(context|targetctx|cgutils|config|call_conv|pyapi|dispatcher|codegen|library)"
    used = {node.attr for node in attributes if re.fullmatch(of_numba, ast.unparse(node.value))}
    used |= {node.attr for node in attributes if re.match("_[a-z]", node.attr)} - own
    assert used - {name for _, name in ATTRIBUTES} == set()


def test_each_listed_attribute_is_used():
    text = "".join(path.read_text("utf-8") for path in SIMD.glob("*.py") if path != LISTING)
    assert not [name for _, name in ATTRIBUTES if not re.search(rf"\b{re.escape(name)}\b", text)]
