"""A MATLAB file gives its numbers, or is refused by its fault."""

import re
import struct

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from fastneuron.sample_file import read_sizes, remembering
from tests.support.sample_files import X, Y, assert_holds, hdf5, refusal


@pytest.mark.parametrize("compressed", [False, True], ids=["v6", "v7"])
def test_matlab_up_to_v7(path, compressed):
    others = {"notes": "text", "options": {"a": 1}}
    for x, y in [(X, Y[:, None]), (X.T, Y.astype("u1")), (X[:, :2] + 1j * X[:, 2:], Y)]:
        scipy.io.savemat(path, others | {"X": x, "y": y}, appendmat=False, do_compression=compressed)
        assert_holds(path)
    whole = path.read_bytes()
    for kept in (128, 130, 140, 180, len(whole) // 2, len(whole) - 8):
        path.write_bytes(whole[:kept])
        assert re.search("SciPy cannot read|no array named", refusal(path))


def test_matlab_objects_beside_the_samples_do_no_harm(path):
    def element(kind, content):
        return struct.pack("=II", kind, len(content)) + content + bytes(-len(content) % 8)

    def save(**arrays):
        """With two string arrays as MATLAB writes them: objects of class 17, which have no shape."""
        scipy.io.savemat(path, arrays, appendmat=False)
        names = b"".join(element(1, name) for name in (b"y", b"MCOS", b"string"))
        strings = element(14, element(6, struct.pack("=II", 17, 0)) + names + element(14, b""))
        path.write_bytes(path.read_bytes() + 2 * strings)
        return path

    assert_holds(save(x=X, y_train=Y))
    assert "strings, tables and categorical arrays are not numbers" in refusal(save(x=X))


def test_a_sweep_does_not_load_a_matlab_file_for_each_cell(path, monkeypatch):
    monkeypatch.setattr(remembering, "_SETTLED_SECONDS", 0)
    scipy.io.savemat(path, {"x": X, "y": Y}, appendmat=False)
    assert read_sizes(path, in_pairs=True) == (2, 12, 0, "real")
    with monkeypatch.context() as patch:
        patch.delattr(scipy.io, "loadmat")
        assert read_sizes(path, in_pairs=True) == (2, 12, 0, "real")
    scipy.io.savemat(path, {"x": X[:5], "y": Y[:5]}, appendmat=False)
    assert read_sizes(path, in_pairs=True) == (2, 5, 0, "real")


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (np.array(list("ab" * 6)), "y must hold real or complex numbers, not text"),
        (Y.astype(object), "not object"),
        ({"labels": Y}, "not records"),
        (scipy.sparse.csc_array(Y[:, None]), "y is sparse"),
        (scipy.sparse.csc_array(Y[:, None] > 3), "y is sparse"),
    ],
)
def test_matlab_labels_that_are_not_numbers(path, y, words):
    scipy.io.savemat(path, {"x": X, "y": y}, appendmat=False)
    assert words in refusal(path)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"MATLAB_class": b"char"}, "x is text"),
        ({"MATLAB_class": b"categorical"}, "class 'categorical'"),
        ({"MATLAB_class": b"double", "MATLAB_empty": 1}, "x is empty"),
    ],
)
def test_matlab_v73_stores_other_things_as_integers(path, attributes, words):
    assert words in refusal(hdf5(path, attributes=attributes, x=X.astype("u2")))
