"""The report: its verdicts follow from the data, and it is whole and resumable."""

import math
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray
from click.testing import CliRunner
from scipy import stats

import fastneuron as fn
from fastneuron.analysis.scaling.law import ScalingPoint
from fastneuron.cli import main
from fastneuron.engine import Simulation
from fastneuron.paper import answers, claims, report
from fastneuron.paper.sections import SECTIONS, Section, gradients, widths
from fastneuron.presets import preset_paths
from fastneuron.sweep.running import run_cells


@pytest.mark.parametrize(
    ("measured", "accepted", "verdict"),
    [
        (claims.Measurement(-3, (-3.1, -2.9), ""), (-3.15, -2.85), "agrees"),
        (claims.Measurement(-3, (-3.2, -2.8), ""), (-3.15, -2.85), "inconclusive"),
        (claims.Measurement(-2, (-2.1, -1.9), ""), (-3.15, -2.85), "disagrees"),
        (claims.Measurement(-4, (-4.1, -3.9), ""), claims.at_least(-3), "disagrees"),
        (claims.Measurement(-2, (-2.1, -1.9), ""), None, "measured"),
        (
            claims.exponent_of(fn.Rate(law="plateau", floor=1, loss="test", fates={}, reason="")),
            (0, 1),
            "disagrees",
        ),
        (
            claims.exponent_of(fn.Rate(law="undetermined", loss="test", fates={}, reason="")),
            (0, 1),
            "inconclusive",
        ),
        (claims.geometric_mean([2.0], "starts"), (1, 3), "inconclusive"),
        (claims.extremes([], "starts"), (1, 3), "inconclusive"),
        (claims.extremes([2, 2, 4], "starts"), (1, 3), "inconclusive"),
    ],
)
def test_verdicts(measured, accepted, verdict):
    assert claims.Claim("", "", "", measured, accepted).verdict == verdict


def test_an_answer_sums_up_every_row_of_its_headline_and_no_other():
    def row(headline, value, law=None):
        return claims.Claim("", "", "", claims.Measurement(value, (0, 0), "", law=law), headline=headline)

    rows = [row("a", -3.004, "power"), row("b", 0.62345), row(None, 7), row("a", -2.91, "power")]
    rows += [
        row("a", -0.1, "exponential"),
        row("a", math.nan, "plateau"),
        row("c", math.nan),
        row("b", 0.623),
    ]
    assert answers.answer_lines(rows) == [
        "a: power law, exponent -3.00 to -2.91 (2 of 4 rows); exponential, -0.100 a step (1 of 4 rows); "
        "plateau (1 of 4 rows)",
        "b: 0.623",
        "c: no value",
    ]


def test_intervals_are_students():
    values = [1.0, 2.5, 4.0, 9.0]
    expected = np.exp(stats.ttest_1samp(np.log(values), 0).confidence_interval())
    assert claims.geometric_mean(values, "").interval == pytest.approx(expected)


def test_a_scaling_law_that_bends_agrees_only_if_all_its_slopes_do():
    points = tuple(
        ScalingPoint(x, x, 1, 1, 1, slope, 8, 0, 0, 0, True) for x, slope in enumerate([np.nan, 0.5, 1.5])
    )
    law = fn.Scaling(of="floor", against="data.dim", exponent=1, interval=(0.99, 1.01), points=points)
    verdicts = [
        claims.Claim("", "", "", claims.power_of(own), claims.around(1, 0.25)).verdict
        for own in (law, replace(law, bends=True), replace(law, interval=None))
    ]
    assert verdicts == ["agrees", "inconclusive", "inconclusive"]


def test_a_medians_interval_is_the_sign_tests():
    for count in (6, 16, 33):
        values = np.random.default_rng(count).normal(size=count)
        assert claims.median(values, "").interval == tuple(stats.quantile_test(values).confidence_interval())
    assert math.isnan(claims.median(range(5), "").value)


def test_a_slope_is_settled_only_if_the_decade_before_had_it_too():
    steps = np.append(0, np.geomspace(1, 1e6, 61))
    scales = np.linspace(1, 2, 8)[:, None] / np.maximum(steps, 1) ** 3

    def slope(losses):
        run = xarray.Dataset({"mean_population_loss": (("repeat", "step"), losses)}, {"step": steps})
        return widths.last_slope(SimpleNamespace(runs=[run], fates=np.full(8, "converged")))

    ending_in_rounding, bent = slope(np.maximum(scales, 1e-15)), slope(scales * np.clip(steps, 1, 1e5) ** 2)
    assert (ending_in_rounding.value, bent.value) == pytest.approx((-3, -3))
    assert ("; settled" in ending_in_rounding.basis, "; not settled: -1.00" in bent.basis) == (True, True)


def test_the_report_runs_every_paper_preset():
    used = [name for section in SECTIONS for name in section.presets]
    assert sorted(used) == ["optimizers", *(name for name in preset_paths() if name.startswith("paper-"))]


@pytest.mark.slow
def test_the_quick_report_agrees_with_the_theory(tmp_path, monkeypatch):
    # The cells run in this process: starting workers for each preset would take as long as all the rest.
    monkeypatch.setattr(
        "fastneuron.api.run_cells",
        lambda sweep, **options: run_cells(sweep, **options | {"simulate": Simulation}),
    )
    printed = CliRunner().invoke(main, ["paper", "--quick", "-o", str(tmp_path)])
    assert printed.exit_code == 0, printed.stderr
    page = (tmp_path / "report-quick.html").read_text(encoding="utf-8")
    verdicts = re.findall(r'<td class="(\w+)">', page)
    assert "disagrees" not in verdicts
    assert verdicts.count("agrees") >= 37
    opening = page[: page.index("</table>")]
    answered = re.findall(r'<a href="#(\w+)">[^<]+</a></td><td>[^<]', opening)
    assert answered == [section.name for section in SECTIONS]
    assert "complex student, real teacher: power law, exponent -3.00<" in opening
    assert "the step at which the law ends: none of the 4 starts shows an end" in printed.stdout
    sources = re.findall(r'(?:src|href)="([^#][^,"]*)', page)
    assert sources == ["data:image/png;base64"] * len(SECTIONS)
    assert len(list((tmp_path / "figures-quick").glob("*.pdf"))) == len(SECTIONS)


def test_without_the_edge_term_the_report_disagrees_and_it_resumes(tmp_path, monkeypatch):
    cases = [
        {"name": "edge gradient", "descent.edge_window": 0},
        {"name": "autodiff", "descent.edge_window": 0},
        {"name": "power phase map", "descent.phase_map": "power"},
    ]
    changes = {"sweep.cases": cases, "sweep.seed": [0], "data.samples": 1e3, "descent.steps": 1e3}
    monkeypatch.setattr(report, "SECTIONS", [Section("<b>", gradients, {"paper-gradients": changes})])
    first = report.write_report(tmp_path, quick=True, threads=1)
    assert [claim.verdict for claim in first.claims[:3]] == ["disagrees", "agrees", "disagrees"]
    assert math.isnan(first.claims[0].measured.value)
    assert first.answers[gradients.QUESTION][0] == "the edge gradient: plateau"
    assert "&lt;b&gt;" in first.path.read_text(encoding="utf-8")

    def stamps():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.h5")}

    before = stamps()
    assert report.write_report(tmp_path, quick=True, threads=1).tally() == first.tally()
    assert stamps() == before
    assert len(before) == len(cases)


def test_the_report_uses_the_public_api_alone():
    sources = "".join(path.read_text() for path in Path(report.__file__).parent.rglob("*.py"))
    modules = set(re.findall(r"(?:from|import) (fastneuron[\w.]*)", sources))
    assert {name for name in modules if not name.startswith("fastneuron.paper")} == {
        "fastneuron",
        "fastneuron.plots",
    }
