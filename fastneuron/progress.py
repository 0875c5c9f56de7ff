"""Progress on stderr: a bar on a terminal or in a notebook, an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("fastneuron")

SECONDS_BETWEEN_LINES = 30.0


@contextmanager
def progress_meter(
    label: str, total: float, done: float = 0, *, unit: str = "step", shown: bool = True
) -> Iterator[Callable[[float], object]]:
    """Show progress from `done` to `total`, through a function to call with the amount done so far.

    Quick work shows nothing.
    """
    if not shown:
        yield lambda now_done: None
    elif (on_terminal := sys.stderr.isatty()) or _in_notebook():
        from tqdm import tqdm

        look = {"unit": unit, "unit_scale": True, "dynamic_ncols": on_terminal, "leave": False}
        with tqdm(desc=label, total=total, initial=done, delay=0.5, miniters=0, **look) as bar:
            yield lambda now_done: bar.update(now_done - bar.n)
    else:
        yield _line_writer(label, total, done, unit)


def _in_notebook() -> bool:
    """Whether this is a Jupyter kernel, whose stderr is no terminal but redraws a line as one does."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _line_writer(label: str, total: float, done: float, unit: str) -> Callable[[float], None]:
    """A function that logs the amount done, at most once in SECONDS_BETWEEN_LINES.

    The time to go follows the pace since the line before, as starts differ greatly in cost.
    """
    began = last_line = time.monotonic()

    def report(now_done: float) -> None:
        nonlocal last_line, done
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES:
            from tqdm import tqdm

            rate = (now_done - done) / (now - last_line)
            last_line, done = now, now_done
            line = "{desc}: {percentage:.0f}% of {total:,.0f} {unit}s after {elapsed}, {remaining} to go"
            look = {"prefix": label, "unit": unit, "bar_format": line, "rate": rate}
            logger.info("%s", tqdm.format_meter(now_done, total, now - began, **look))

    return report
