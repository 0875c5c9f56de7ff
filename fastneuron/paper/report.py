"""Running the presets, and writing the report."""

import base64
import inspect
import logging
import os
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2

import fastneuron as fn
from fastneuron.paper.answers import answer_lines, tally
from fastneuron.paper.claims import Claim
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.sections import SECTIONS, Section
from fastneuron.plots import place_legends, save, styled, thin_ticks

logger = logging.getLogger("fastneuron")


class Report(NamedTuple):
    path: Path
    claims: list[Claim]
    answers: dict[str, list[str]]  # each section's question, with the lines of its answer

    def tally(self) -> str:
        return tally(self.claims)


class _Written(NamedTuple):
    """A section as the page shows it."""

    section: Section
    paragraphs: list[str]
    claims: list[Claim]
    picture: str  # PNG in base64


def write_report(
    folder: str | os.PathLike[str], *, quick: bool = False, threads: int | None = None
) -> Report:
    """Run what `folder` still lacks, and write its figures and report.html anew."""
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise fn.BadInput(f"{folder} is a file; the report needs a folder")
    # A quick report has files of its own, so that it never disturbs a full one.
    suffix = "-quick" if quick else ""
    written = []
    for number, section in enumerate(SECTIONS, 1):
        logger.info("[%d/%d] %s", number, len(SECTIONS), section.title)
        paths = [
            # A preset goes by its path, since a file in the working folder could shadow its name.
            fn.run(
                fn.preset_path(name),
                folder / f"results{suffix}" / name,
                overrides=smaller if quick else (),
                threads=threads,
            )
            for name, smaller in section.presets.items()
        ]
        written.append(_write_section(section, paths, folder / f"figures{suffix}"))
    report = Report(
        folder / f"report{suffix}.html",
        claims=[claim for part in written for claim in part.claims],
        answers={part.section.question: answer_lines(part.claims) for part in written},
    )
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = pages.get_template("report.html.j2").render(
        parts=written, report=report, tally=tally, quick=quick, suffix=suffix, version=version("fastneuron")
    )
    report.path.write_text(page, encoding="utf-8")
    return report


def _write_section(section: Section, results: list[Path], figures: Path) -> _Written:
    """Work out a section's claims from its results, and save its figure."""
    with styled():
        claims, figure = section.module.findings(*(Experiment(fn.load(path)) for path in results))
        place_legends(figure)
        thin_ticks(figure)
        if layout := figure.get_layout_engine():  # The layout is made once, and not for each format.
            layout.execute(figure)
            figure.set_layout_engine(None)
    picture = figures / f"{section.name}.png"
    for path in (picture, picture.with_suffix(".pdf")):
        save(figure, path)
    paragraphs = (inspect.getdoc(section.module) or "").split("\n\n")
    return _Written(section, paragraphs, claims, base64.b64encode(picture.read_bytes()).decode())
