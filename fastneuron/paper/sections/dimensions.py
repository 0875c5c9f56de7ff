"""The paper proves its rates for complex students at d = 1 and without bias. Here they are measured beyond.

The top row descends on the exact loss. With a bias there is no exact gradient, so the bottom row learns
from fixed samples.
"""

from fastneuron.paper.claims import Claim, Findings, exponent_of
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import PAIRS, rate_claim
from fastneuron.plots import look, panels

QUESTION = "Do the rates hold in more dimensions, and with a bias?"


def findings(dimensions: Experiment, bias: Experiment) -> Findings:
    figure, axes = panels(3, 2)
    claims = []
    for panel, (pair, cells) in zip(axes[:3], dimensions.along("case"), strict=True):
        for number, (dim, cell) in enumerate(cells.along("data.dim")):
            claim = rate_claim(pair, cell, f"{PAIRS[pair].capitalize()}, d = {dim}", "ours")
            claims.append(claim.answering(f"{PAIRS[pair]}, d up to {cells.results['data.dim'].max().item()}"))
            cell.draw(panel, fit=False, band=False, label=f"$d$ = {dim}", **look(number))
        panel.set(xscale="linear" if pair == "real-real" else "log", title=PAIRS[pair].capitalize())
        panel.legend()
    for panel, (pair, cell) in zip(axes[3:], bias.along("case"), strict=True):
        subject = f"{PAIRS[pair].capitalize()}, with bias, on {cell.setting('data.samples'):,} samples"
        claims.append(
            Claim(subject, "open", "", exponent_of(cell.rate), headline=f"{PAIRS[pair]}, with a bias")
        )
        cell.draw(panel, **look(0))
        panel.set(xscale="linear" if pair == "real-real" else "log", title="The same with a bias")
    return Findings(claims, figure)
