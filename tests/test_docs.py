"""The examples in the README and the manual run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from fastneuron.cli import main
from fastneuron.sweep.grid import plan
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page):
    names = {}
    for example in blocks(page, "python"):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.name)
def test_toml_examples_are_valid_specs(page, tmp_path):
    for example in blocks(page, "toml"):
        (tmp_path / "spec.toml").write_text(example)
        plan(tmp_path / "spec.toml", (), tmp_path)


def test_the_walk_through_of_the_time_to_learn_gives_its_exponents():
    def exponents(text):
        return np.array(re.findall(r"exponent (\S+) \(95%: (\S+) to (\S+)\)", text), float)

    page = ROOT / "docs" / "time-to-learn.md"
    Path("time.toml").write_text(blocks(page, "toml")[0])
    session = blocks(page, "console")[0]
    for command in re.findall(r"^\$ fastneuron (.*)", session, re.MULTILINE):
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert exponents(session).shape == (2, 3) and Path("time.png").stat().st_size > 10_000
    np.testing.assert_allclose(exponents(result.output), exponents(session), rtol=0, atol=0.011)


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert heading in [
                    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
                ]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
