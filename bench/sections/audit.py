"""How often `fastneuron rate` says something false on random specs, and how often it misses a plain law.

The specs under FIRST_SPEC were used to tune the fit. After a change to it, judge it on new numbers.
"""

import logging
from collections import Counter
from collections.abc import Iterator

from bench.audit.verdict import audited
from bench.effort import Effort
from bench.report import Table
from bench.runner import scratch_folder

FIRST_SPEC, SPECS = 400_000, 1000


def tables(effort: Effort) -> Iterator[Table]:
    numbers = range(FIRST_SPEC, FIRST_SPEC + (4 if effort.quick else SPECS))
    counts, log = Counter[str](), logging.getLogger("bench")
    for number in numbers:
        with scratch_folder() as folder:
            verdict = audited(number, folder)
        counts += verdict.counts + Counter(false=bool(verdict.false))
        for text in (*verdict.false, *(f"{text} is missed" for text in verdict.missed)):
            log.info("spec %d, %s", number, text)

    def share(part: int, whole: int) -> str:
        return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"

    row = {
        "rows and notes checked": f"{counts['statements']:,}",
        "specs with a false statement": share(counts["false"], len(numbers)),
        "plain falling laws found": share(counts["found laws"], counts["plain laws"]),
        "plain plateaus found": share(counts["found plateaus"], counts["plain plateaus"]),
    }
    yield Table("Audit of the summaries", [row], "docs/rates.md explains it; --verbose lists each fault.")
