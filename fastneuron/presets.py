"""The ready-made specs of runs/. The first line of each is a comment that says what it shows."""

from difflib import get_close_matches
from pathlib import Path

from fastneuron import kernels
from fastneuron.exceptions import BadInput

# runs/ always lies beside kernels/: in an installed package, and in a source tree with or without its links.
FOLDER = Path(kernels.__file__).parents[1] / "runs"


def preset_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"), key=lambda path: path.stem)}


def preset_path(name: str, sought: str = "preset") -> Path:
    """The TOML file of a preset. `sought` is what the refusal of an unknown name calls the missing thing."""
    presets = preset_paths()
    if name in presets:
        return presets[name]
    near = get_close_matches(name, presets, 1)
    fix = f"did you mean the preset {near[0]}?" if near else "`fastneuron presets` lists the presets"
    raise BadInput(f"there is no {sought} named {name!r}; {fix}")


def summary(path: Path) -> str:
    """What a preset shows, as its first line says."""
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
