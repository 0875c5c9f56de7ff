"""Finding a sweep's cells among those that its folder already holds.

A cell's name ends in its fingerprint, a hash of its resolved spec. A spec that leaves a value, such as the
step size, to be chosen may resolve otherwise in another release, and numbers may differ by rounding. Such a
cell must still continue its stored file. So a cell whose fingerprint is not listed is looked for by its
stored spec.
"""

import itertools
import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec, unmarked
from fastneuron.spec.choices import with_choices
from fastneuron.spec.magnitudes import FileFacts
from fastneuron.spec.values import rounded
from fastneuron.store.existing import identity_differences
from fastneuron.store.header import read_header
from fastneuron.sweep.folder import AxisLabel, Cell, Sweep, cell_files
from fastneuron.sweep.grid import cell_name, fingerprint

logger = logging.getLogger("fastneuron")


def continued_cells(sweep: Sweep, old: Sweep) -> list[Cell]:
    """The sweep's cells, with the names and the chosen defaults that they have in the folder of `old`."""
    folder = _Folder(old, sweep)
    if not folder.names:
        return sweep.cells
    fingerprints = [fingerprint(cell.name) for cell in sweep.cells]
    taken = set(fingerprints)
    cells, kept_keys = [], set[str]()
    for asked, own in zip(sweep.cells, fingerprints, strict=True):
        cell = asked
        if own not in folder.listed:
            found = folder.same_run(asked) or (asked if own in folder.names else folder.new_cell(asked))
            # With the steps ["none", 0.1], an old default of 0.1 must not make two cells one.
            if (run := fingerprint(found.name)) == own or run not in taken:
                cell = found
                taken.add(run)
                kept_keys |= {k for k in asked.spec.chosen if cell.spec.value(k) != asked.spec.value(k)}
        # The readable part of a name changes when a dimension is added; the run does not.
        cells.append(replace(cell, name=folder.names.get(fingerprint(cell.name), cell.name)))
    if kept_keys:
        keys = " and ".join(sorted(kept_keys))
        logger.info("%s keeps the default %s that it was made with", sweep.folder, keys)
    return cells


class _Folder:
    """The stored cells: those in the manifest, and those whose files a narrower sweep has left behind.

    The dicts go by fingerprint, which the code calls `run`.
    """

    def __init__(self, old: Sweep, new: Sweep) -> None:
        self._new = new
        self.listed = {fingerprint(cell.name): cell for cell in old.cells}
        self._files = {fingerprint(path.stem): path for path in cell_files(old.folder)}
        self.names = {run: cell.name for run, cell in self.listed.items()}
        # Where the manifest and a file name one run differently, the results are under the file's name.
        self.names |= {run: path.stem for run, path in self._files.items()}

    def same_run(self, cell: Cell) -> Cell | None:
        """The cell with the name and the chosen values of a stored cell of the same run, if there is one.

        Stored cells with a like identity are the candidates. Each is named as if it stood at this cell's
        coordinates, and counts if the folder has that fingerprint.
        """
        outlines = _outlines(cell.spec)
        identities = itertools.chain.from_iterable(
            self._identities.get(each, {}).values() for each in outlines
        )
        file = {"data.file": str(cell.spec.data.file)} if cell.spec.data.file else {}
        runs = (
            fingerprint(cell_name(each | file, cell.spec, at))
            for each in identities
            for at in _spellings(cell.coordinates)
        )
        same = [
            run
            for run in runs
            if run in self._specs and not identity_differences(self._specs[run], cell.spec)
        ]
        if not same:
            return None
        given = cell.spec.identity().keys() - cell.spec.chosen - {"data.file"}

        def rank(run: str) -> tuple[bool, ...]:
            """Where the folder holds a run twice, prefer the exact numbers, then a cell that is listed."""
            is_rounded = any(self._specs[run].value(key) != cell.spec.value(key) for key in given)
            return is_rounded, run not in self.listed, run != fingerprint(cell.name)

        run = min(same, key=rank)
        return replace(cell, name=self.names[run], spec_text=cell.spec.continuing(self._specs[run]).to_toml())

    def new_cell(self, cell: Cell) -> Cell:
        """The cell with the chosen defaults of the stored cell most like it, so that the two compare."""
        spec, kept = cell.spec, dict[str, Any]()
        for key in spec.chosen:
            for likeness in _likenesses(spec, key, spec.value(key)):
                if likeness in self._chosen_values:
                    kept.setdefault(key, self._chosen_values[likeness])
        if all(value == spec.value(key) for key, value in kept.items()):
            return cell
        spec = spec.changed(kept)
        return replace(
            cell, name=cell_name(spec.identity(), spec, cell.coordinates), spec_text=spec.to_toml()
        )

    @cached_property
    def _specs(self) -> dict[str, Spec]:
        """The spec of each stored cell that can be read."""
        specs = {}
        for run in self.names:
            with suppress(BadInput):  # A damaged file fails its own cell, when that is run.
                specs[run] = (self.listed.get(run) or read_header(self._files[run])).spec
        return specs

    @cached_property
    def _identities(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For each outline, the distinct identities that cells with that outline may be named after."""
        found = defaultdict[str, dict[str, dict[str, Any]]](dict)
        for spec in self._specs.values():
            identity = spec.identity()
            identity.pop("data.file", None)
            named = {repr(each): each for each in (identity, unmarked.without_omitted(spec, identity))}
            for outline in _outlines(spec):
                found[outline] |= named
        return found

    @cached_property
    def _chosen_values(self) -> dict[Hashable, Any]:
        """For each likeness (see `_likenesses`), the value that was chosen for a stored cell which has it."""
        values: dict[Hashable, Any] = {}
        facts_of = cache(FileFacts)
        files = {path for path, _ in self._new.sample_files()}
        for spec in self._specs.values():
            if spec.student.start_from:
                continue  # Today's choice depends on its starts, which its spec does not hold.
            if spec.data.file and len(files) == 1 and not spec.data.file.exists():  # The file has moved.
                spec = spec.changed({"data.file": min(files)})
            with suppress(BadInput):  # Without its samples, today's choice is not known.
                today = with_choices(spec, spec.chosen, facts_of)
                for key in spec.chosen:
                    for likeness in _likenesses(spec, key, today.value(key)):
                        values.setdefault(likeness, spec.value(key))
        return values


def _spellings(coordinates: dict[str, AxisLabel]) -> list[dict[str, AxisLabel]]:
    """The coordinates, with the case's name in each Unicode form: an é may be one character or two."""
    name = str(coordinates.get("case", ""))
    others = {unicodedata.normalize(form, name) for form in ("NFC", "NFD")} - {name}
    return [coordinates, *(coordinates | {"case": other} for other in others)]


def _outlines(spec: Spec) -> Iterator[str]:
    """The spec's identity as text, once for each subset of its chosen values that is left open.

    Two specs of one run share such an outline, whatever was chosen for them.
    """
    identity = rounded(spec.identity())
    identity.pop("data.file", None)
    for count in range(len(spec.chosen) + 1):
        for left_open in itertools.combinations(spec.chosen, count):
            yield json.dumps(identity | dict.fromkeys(left_open, "open"), sort_keys=True)


def _likenesses(spec: Spec, key: str, today: Any) -> list[Hashable]:
    """What the cells that should share the chosen value of `key` have in common, the closest first.

    `today` is the value that this release chooses. The cells differ only in their seed, or else only in keys
    that leave that choice as it is.
    """
    but_for_seed = repr(
        [item for item in rounded(spec.identity()).items() if item[0] not in ("seed", *spec.chosen)]
    )
    return [(key, today, but_for_seed), (key, today, spec.descent.optimizer, spec.data.scales)]
