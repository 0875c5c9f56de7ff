"""CSV and .npy files are refused with Python that converts them."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.sample_files import X, Y, assert_holds, refusal

TABLE = pd.DataFrame(np.column_stack([X, Y]), columns=["a", "b", "c", "d", "label"])
TEXTS = {
    "plain": lambda path: np.savetxt(path, TABLE, delimiter=","),
    "spaces": lambda path: np.savetxt(path, TABLE, header="a b c d label"),
    "header": lambda path: TABLE.to_csv(path, index=False),
    "index": lambda path: TABLE.to_csv(path),
    "tabs and an index": lambda path: TABLE.to_csv(path, sep="\t"),
    "quoted, as R does": lambda path: TABLE.to_csv(path, quoting=1),
    "spreadsheet": lambda path: TABLE.to_csv(
        path, sep=";", header=False, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
}


def conversions(path):
    return re.findall(r"`(import numpy .*?\))`", refusal(path))


@pytest.mark.parametrize("writer", TEXTS)
def test_the_refusal_of_csv_shows_a_conversion_that_works(writer, tmp_path):
    path = tmp_path / 'Bob\'s "data"\\n.csv'
    TEXTS[writer](path)
    path.with_suffix(".npz").write_text("precious")
    (code,) = conversions(path)
    exec(code, {})
    assert_holds(path.with_name(f"{path.stem}-2.npz"))
    assert path.with_suffix(".npz").read_text() == "precious"


def test_the_conversion_of_csv_drops_no_row(path):
    path.write_text("a,b,label\n1,2,3\n#N/A,2,3\n")
    (code,) = conversions(path)
    with pytest.raises(ValueError, match="#N/A"):
        exec(code, {})


@pytest.mark.parametrize(("choice", "array"), [(0, TABLE), (1, X)], ids=["a table", "x alone"])
def test_the_refusal_of_npy_shows_conversions_that_work(choice, array, tmp_path):
    np.save("it's.npy", array)
    np.save("y.npy", Y)
    exec(conversions(tmp_path / "it's.npy")[choice], {})
    assert_holds(tmp_path / "it's.npz")
