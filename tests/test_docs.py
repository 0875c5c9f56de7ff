"""The examples in the README and the manual run and print what they show, and their links lead somewhere.

A page's examples run in order, in one folder. The language of a fenced block says what is done with it:

- `python` is run, and a `text` block right after it shows what it prints;
- `console` has commands after `$ fastneuron`, each followed by some of the lines that it prints;
- `toml` must be a valid spec, and is saved if its first line is a comment with a file's name;
- `sh` and `py` are not run, since they are slow or need a cluster, a GPU or PyTorch.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from fastneuron.cli import main
from fastneuron.sweep.grid import run_or_sweep
from tests.support.paths import ROOT

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *MANUAL]


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def wording(text):
    """The lines without their numbers and padding, which may differ between kinds of CPU."""
    return [" ".join(re.sub(r"-?\d[\d.,]*(e[-+]\d+)?", "#", line).split()) for line in text.splitlines()]


def scaling_exponents(text):
    return np.array(re.findall(r"exponent (\S+) \(95%: (\S+) to (\S+)\)", text), float)


def check_output(shown, printed):
    assert set(wording(shown)) - {"...", ""} <= set(wording(printed)), printed
    if scaling_exponents(shown).size:
        np.testing.assert_allclose(scaling_exponents(printed), scaling_exponents(shown), rtol=0, atol=0.011)


def run_session(session):
    for entry in session.split("$ fastneuron ")[1:]:
        command, _, shown = entry.partition("\n")
        arguments = shlex.split(command.partition(" > ")[0])
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        check_output(shown, result.output)
        if "-o" in arguments:
            assert Path(arguments[arguments.index("-o") + 1]).stat().st_size


def check_spec(text):
    name = re.match(r"# (\S+\.toml)\n", text)
    path = Path(name[1] if name else "unnamed.toml")
    path.write_text(text, encoding="utf-8")
    run_or_sweep(path, (), Path("planned"))


@pytest.mark.parametrize("page", [page for page in MANUAL if blocks(page)], ids=lambda page: page.name)
def test_examples_run_and_print_what_they_show(page, capsys):
    names, previous = {}, None
    for language, text in blocks(page):
        if language == "python":
            capsys.readouterr()
            exec(compile(text, page.name, "exec"), names)
        elif language == "text" and previous == "python":
            check_output(text, capsys.readouterr().out)
        elif language == "console":
            run_session(text)
        elif language == "toml":
            check_spec(text)
        previous = language


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), (file, anchor)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_of_the_repository_exist(page):
    named = re.findall(r"\b(?:tests|bench|kernels|fastneuron)/[\w/.]*\w", page.read_text(encoding="utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    readme = README.read_text(encoding="utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []
