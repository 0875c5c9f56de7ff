"""Running the presets, and writing the report."""

import base64
import inspect
import logging
import os
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2

import fastneuron as fn
from fastneuron.paper.claims import VERDICTS, Claim
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.sections import SECTIONS, Section
from fastneuron.plots import place_legends, save, styled, thin_ticks

logger = logging.getLogger("fastneuron")


class Report(NamedTuple):
    path: Path
    claims: list[Claim]

    def tally(self) -> str:
        counts = Counter(claim.verdict for claim in self.claims)
        return ", ".join(f"{verdict}: {counts[verdict]}" for verdict in VERDICTS)


class _Written(NamedTuple):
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
    # Apart, so that a quick report never disturbs a full one.
    suffix = "-quick" if quick else ""
    written = []
    for number, section in enumerate(SECTIONS, 1):
        logger.info("[%d/%d] %s", number, len(SECTIONS), section.title)
        paths = [
            # By its path, since a file in the working folder would take the place of a preset's name.
            fn.run(
                fn.preset_path(name),
                folder / f"results{suffix}" / name,
                overrides=smaller if quick else (),
                threads=threads,
            )
            for name, smaller in section.presets.items()
        ]
        written.append(_write_section(section, paths, folder / f"figures{suffix}"))
    report = Report(folder / f"report{suffix}.html", [claim for part in written for claim in part.claims])
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = pages.get_template("report.html.j2").render(
        parts=written, tally=report.tally(), quick=quick, suffix=suffix, version=version("fastneuron")
    )
    report.path.write_text(page, encoding="utf-8")
    return report


def _write_section(section: Section, results: list[Path], figures: Path) -> _Written:
    with styled():
        claims, figure = section.module.findings(*(Experiment(fn.load(path)) for path in results))
        place_legends(figure)
        thin_ticks(figure)
        if layout := figure.get_layout_engine():  # once, and not again for each format
            layout.execute(figure)
            figure.set_layout_engine(None)
    picture = figures / f"{section.name}.png"
    for path in (picture, picture.with_suffix(".pdf")):
        save(figure, path)
    paragraphs = (inspect.getdoc(section.module) or "").split("\n\n")
    return _Written(section, paragraphs, claims, base64.b64encode(picture.read_bytes()).decode())
