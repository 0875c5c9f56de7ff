"""What running a spec does to the file that already exists at its path.

The file goes on only if its identity keys are the spec's. Its horizon, the steps and repeats, may grow but
never shrinks. Nothing here writes.
"""

from dataclasses import dataclass, field
from os.path import commonprefix
from pathlib import Path
from typing import Any, Literal

from fastneuron.arguments import check_not_an_input
from fastneuron.exceptions import BadInput, UnusableFile
from fastneuron.sample_file import digest_of, files_of
from fastneuron.spec import KEYS, Kind, Spec
from fastneuron.spec.values import rounded
from fastneuron.store.header import Header, read_header
from fastneuron.store.lock import Locked

Action = Literal["created", "resumed", "extended", "nothing"]
_HORIZON = [key for key, declared in KEYS.items() if declared.kind is Kind.HORIZON]


class WrittenMeanwhile(Locked):
    """Another process changed the file after it was looked at, and before its lock was taken."""


@dataclass(frozen=True)
class Decision:
    """What a run will do to its file."""

    action: Action
    spec: Spec  # what the file will hold: its horizon never shrinks
    header: Header | None = field(default=None, compare=False)  # None for a file that is created


def decide(spec: Spec, path: Path, overwrite: bool) -> Decision:
    """Whether the spec creates, resumes or extends the file, or has nothing to do. Another run is refused."""
    if path.exists():
        if not path.is_file():
            raise BadInput(f"{path} is not a file, and one run needs one; name an output such as result.h5")
        if spec.data.file:
            check_not_an_input(path, [spec.data.file], "data.file itself")
            check_not_an_input(path, files_of(spec.data.file), "a file that data.file links to")
        if not overwrite:
            return _decide_on_kept(spec, path)
    return Decision("created", spec)


def _decide_on_kept(spec: Spec, path: Path) -> Decision:
    """The decision for a file that exists and is not to be overwritten."""
    header = read_header(path)
    stored = header.spec
    if differences := identity_differences(stored, spec):
        raise another_run(path, "; ".join(differences))
    if header.share_done(spec) == 1:
        if spec.data.file:  # A run with work to do checks the samples as it reads them.
            check_same_samples(path, header, spec, digest_of(spec.data.file))
        return Decision("nothing", stored, header)
    horizon = {key: max(spec.value(key), stored.value(key)) for key in _HORIZON}
    grows = any(value > stored.value(key) for key, value in horizon.items())
    whole = spec.continuing(stored).changed(horizon)
    return Decision("extended" if grows else "resumed", whole, header)


def check_same_samples(path: Path, header: Header, spec: Spec, digest: str | None) -> None:
    """Refuse to go on with a file that was run on samples with another digest."""
    if digest != header.data_digest:
        raise another_run(path, f"the samples in data.file, {spec.data.file}, are not the ones it was run on")


def another_run(path: Path, difference: str) -> UnusableFile:
    return UnusableFile(
        f"{path} holds a different run ({difference})",
        "choose another output, or replace it with --overwrite",
    )


def identity_differences(stored: Spec, asked: Spec) -> list[str]:
    """In words, each key for which `asked` cannot go on with a result of `stored`.

    A key that both leave to be chosen cannot differ, and nor can numbers that agree but for rounding.
    """
    there, here = stored.settings(), asked.settings()
    unset = stored.chosen & asked.chosen
    if stored.data.file and asked.data.file:
        here["data.file"] = there["data.file"]  # Samples are known by their digest, so they may move.
    return [
        "{} is {} there and {} here".format(key, *_excerpts(there.get(key), here.get(key)))
        for key in KEYS
        if KEYS[key].kind is Kind.IDENTITY and key not in unset and _differ(there.get(key), here.get(key))
    ]


def _differ(first: Any, second: Any) -> bool:
    return first != second and rounded(first) != rounded(second)


def larger_in_file(stored: Spec, asked: Spec) -> str:
    """The horizon keys in which the file goes beyond what was asked, in words; empty if none."""
    larger = [key for key in _HORIZON if stored.value(key) > asked.value(key)]
    return " and ".join(f"{key} = {stored.value(key)} (not {asked.value(key)})" for key in larger)


def _excerpts(*values: Any) -> list[str]:
    """Each value as short text. Long ones, such as two schedules, are shown where they begin to differ."""
    texts = [_value_text(value) for value in values]
    alike = len(commonprefix(texts))  # noqa: RUF071 (These are texts, not paths.)
    if alike > 30 and max(map(len, texts)) > 40:
        texts = [f"...{text[alike - 20 :]}" for text in texts]
    return [text if len(text) <= 40 else f"{text[:37]}..." for text in texts]


def _value_text(value: Any) -> str:
    if value is None:
        return "unset"
    return str(value).lower() if isinstance(value, bool) else repr(value)
