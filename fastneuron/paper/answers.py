"""The table with which the report opens: each section's question, and its measured answer in a few lines.

A line sums up the claims that name it as their `headline`, so it says what they measured and nothing else.
"""

import math
from collections import Counter, defaultdict

from fastneuron.paper.claims import VERDICTS, Claim, Measurement

_LAWS = {"power": "power law, exponent {}", "exponential": "exponential, {} a step"}


def answer_lines(claims: list[Claim]) -> list[str]:
    """A line for each headline among the claims, in their order."""
    by_headline = defaultdict(list)
    for claim in claims:
        if claim.headline:
            by_headline[claim.headline].append(claim.measured)
    return [f"{headline}: {_in_brief(measurements)}" for headline, measurements in by_headline.items()]


def tally(claims: list[Claim], with_zeros: bool = True) -> str:
    """How many of the claims have each verdict."""
    counts = Counter(claim.verdict for claim in claims)
    return ", ".join(f"{verdict}: {counts[verdict]}" for verdict in VERDICTS if with_zeros or counts[verdict])


def _in_brief(measurements: list[Measurement]) -> str:
    """The range of the values, without their intervals. Those of another law, or missing, are told apart."""
    groups = defaultdict(list)
    for each in measurements:
        groups[each.law, math.isnan(each.value)].append(each.value)
    texts = []
    for (law, is_missing), values in groups.items():
        text = (law or "no value") if is_missing else _LAWS.get(law or "", "{}").format(_span(values))
        texts.append(f"{text} ({len(values)} of {len(measurements)} rows)" if len(groups) > 1 else text)
    return "; ".join(texts)


def _span(values: list[float]) -> str:
    """The least and the greatest value to three digits, or one number if those agree."""
    low, high = (f"{value:#.3g}".rstrip(".") for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
