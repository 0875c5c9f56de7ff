"""Every key of a spec, declared once: its form, its limits, its default and its kind.

A key's annotation holds its reader from `values.py`, and its `Kind`. Only the optimizers declare their own
keys elsewhere, on their classes. A new key's default must leave every run as it was. The defaults that may
change are in `choices.py`.
"""

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic import PlainValidator as Read

from fastneuron.activations import RELU, ZRELU, Activation, activation_of, checked_text
from fastneuron.exceptions import BadInput
from fastneuron.kernels.descent.optimizers import OPTIMIZERS, Optimizer, declared_keys
from fastneuron.spec import values
from fastneuron.spec.schedule import MOST_STEPS, StepSizes, schedule_text
from fastneuron.spec.values import Outputs, ReIm, Vector, choice, count

TEACHER_BIAS_SCALE = 0.5  # the deviation of each part of a teacher's random bias
OWN_KEYS = declared_keys()  # those of [descent] that only some optimizers take
_Table = TypeVar("_Table", bound="Table")


class Kind(Enum):
    """What a change of a key means for an existing result. Keys not marked otherwise are IDENTITY."""

    IDENTITY = "identity"  # Another value makes another run.
    HORIZON = "horizon"  # A larger value extends the result.
    EXECUTION = "execution"  # Any value may go on with the result.


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Units(Table):
    """The keys that [teacher] and [student] have in common."""

    kind: Annotated[str, Read(choice("real", "complex", "network"))] = "real"
    units: Annotated[str, Read(choice("real", "complex"))] = "real"
    width: Annotated[int | None, Read(count(1, 10_000))] = None
    activation: Annotated[str | None, Read(checked_text)] = None  # unset for ReLU and zReLU

    @property
    def is_complex(self) -> bool:
        return (self.units if self.kind == "network" else self.kind) == "complex"

    @property
    def kind_key(self) -> str:
        """The key that says whether the units are real or complex."""
        return "units" if self.kind == "network" else "kind"

    @property
    def activation_used(self) -> Activation:
        """The activation that the key names, or else ReLU for real units and zReLU for complex ones."""
        return activation_of(self.activation or (ZRELU if self.is_complex else RELU).text, self.is_complex)


class Teacher(Units):
    weights: Annotated[Vector | None, Read(values.teacher_weights)] = None
    norm: Annotated[float, Read(values.scale)] = 1.0
    phase: Annotated[float | Vector | None, Read(values.angles)] = None
    parameter: Annotated[float | Vector | None, Read(values.parameters)] = None
    output_weights: Annotated[Outputs | None, Read(values.output_weights)] = None
    bias: Annotated[bool | ReIm, Read(values.bias)] = False
    biases: Annotated[Outputs | None, Read(values.biases)] = None


class Student(Units):
    """A key that gives the start holds a tuple with an entry for each start, or with one for all."""

    kind: Annotated[str, Read(choice("real", "complex", "network"))] = "complex"
    weights: Annotated[tuple[Vector, ...] | None, Read(values.weight_starts)] = None
    phase: Annotated[tuple[float | Vector, ...] | None, Read(values.phase_starts)] = None
    parameter: Annotated[tuple[float | Vector, ...] | None, Read(values.parameter_starts)] = None
    learn_parameter: Annotated[bool, Read(values.switch)] = False
    init_scale: Annotated[float | None, Read(values.init_scale)] = None
    output_weights: Annotated[tuple[Outputs, ...] | None, Read(values.output_starts)] = None
    learn_outputs: Annotated[bool, Read(values.switch)] = True
    bias: Annotated[bool | tuple[ReIm, ...], Read(values.bias_starts)] = False
    biases: Annotated[tuple[Outputs, ...] | None, Read(values.biases_starts)] = None
    # A run is known by the numbers that it starts from, which `origin` names, so their file may move.
    start_from: Annotated[Path | None, Read(values.result_path), Kind.EXECUTION] = None
    origin: Annotated[str | None, Read(values.origin)] = None


class Data(Table):
    mode: Annotated[str, Read(choice("fixed", "fresh", "population"))] = "fixed"
    reduced: Annotated[bool, Read(values.switch)] = False
    dim: Annotated[int, Read(count(1, 10**9))] = 1
    samples: Annotated[int, Read(count(1, 10**12))] = 1_000_000
    test_samples: Annotated[int, Read(count(0, 10**12))] = 0
    batch: Annotated[int | None, Read(count(1, 10**12))] = None
    inputs: Annotated[str, Read(choice("gaussian", "uniform"))] = "gaussian"
    scales: Annotated[Vector | None, Read(values.scales)] = None
    labels: Annotated[str, Read(choice("real", "complex"))] = "real"
    noise: Annotated[float, Read(values.not_negative)] = 0.0
    precision: Annotated[str, Read(choice("float64", "float32"))] = "float64"
    file: Annotated[Path | None, Read(values.path)] = None
    memory: Annotated[int | None, Read(values.memory), Kind.EXECUTION] = None

    @property
    def has_complex_labels(self) -> bool:
        return self.labels == "complex"

    @property
    def label_parts(self) -> int:
        """How many real numbers a label has."""
        return 2 if self.has_complex_labels else 1

    @property
    def unit_scale(self) -> float:
        """The deviation of random weights that have about the length 1."""
        return (2 * self.dim) ** -0.5

    @property
    def mini_batch(self) -> int:
        """The size of a mini-batch, or 0 without any. A batch of all the samples is the full batch."""
        return self.batch if self.batch and self.batch < self.samples else 0

    @property
    def random_batch(self) -> int:
        """How many samples a step takes if they differ from step to step, and otherwise 0."""
        return self.samples if self.mode == "fresh" else self.mini_batch


def _with_own_keys(table: type[_Table]) -> type[_Table]:
    """The table of [descent], with the keys that the optimizers declare added at its end."""
    if taken := OWN_KEYS.keys() & {*table.model_fields, *dir(table)}:
        raise TypeError(f"[descent] has another use for the name {min(taken)}; rename the optimizer's key")
    fields: dict[str, Any] = {
        name: (Annotated[float | Vector, Read(values.own_key(key))], key.default)
        for name, key in OWN_KEYS.items()
    }
    return create_model(table.__name__, __base__=table, __module__=__name__, **fields)


@_with_own_keys
class Descent(Table):
    steps: Annotated[int, Read(count(1, MOST_STEPS)), Kind.HORIZON] = 10_000
    step_size: Annotated[float, Read(values.positive)] = 0.1
    decay: Annotated[float | None, Read(values.positive)] = None
    decay_power: Annotated[float, Read(values.decay_power)] = 1.0
    schedule: Annotated[str | None, Read(schedule_text)] = None
    optimizer: Annotated[str, Read(choice(*OPTIMIZERS))] = "gd"
    weight_decay: Annotated[float, Read(values.not_negative)] = 0.0
    phase_speed: Annotated[float, Read(values.not_negative)] = 1.0
    edge_window: Annotated[Literal["auto"] | float, Read(values.edge_window)] = "auto"
    phase_map: Annotated[str, Read(choice("identity", "power"))] = "identity"
    screening: Annotated[bool, Read(values.switch), Kind.EXECUTION] = True

    @property
    def step_sizes(self) -> StepSizes:
        return StepSizes(self.step_size, self.decay, self.decay_power, self.schedule)

    @property
    def optimizer_used(self) -> Optimizer:
        """The optimizer, with the values of its own keys."""
        kind = OPTIMIZERS[self.optimizer]
        return kind(*(getattr(self, key) for key in kind.own_keys()))

    @property
    def gain(self) -> float:
        return self.optimizer_used.gain


class RecordTable(Table):
    per_decade: Annotated[int, Read(count(1, 10_000))] = 50
    every: Annotated[int | None, Read(count(1, 10**12))] = None


class Tables(Table):
    """All keys of a spec, each valid by itself. A `Spec` also has them checked against each other."""

    seed: Annotated[int, Read(values.seed)] = 0
    repeats: Annotated[int, Read(count(1, 10**7)), Kind.HORIZON] = 8
    teacher: Teacher | None = Teacher()
    student: Student = Student()
    data: Data = Data()
    descent: Descent = Descent()
    record: RecordTable = RecordTable()

    @classmethod
    def read(cls, keys: Mapping[str, Any]) -> Self:
        """From dotted keys with their values as written. The first wrong one is refused."""
        for key, value in keys.items():
            check_known(key, value)
        try:
            return cls.model_validate(nested(keys))
        except ValidationError as failure:
            error = failure.errors()[0]
            raise BadInput(f"{'.'.join(map(str, error['loc']))} {error['ctx']['error']}") from None

    @property
    def init_scale_used(self) -> float:
        """The deviation of the student's random first weights, also if student.init_scale is unset."""
        return self.student.init_scale or self.data.unit_scale

    def value(self, key: str) -> Any:
        """The value of a dotted key. It is None for a key of the teacher if there is none."""
        table, _, name = key.rpartition(".")
        holder = getattr(self, table) if table else self
        return None if holder is None else getattr(holder, name)


class Key(NamedTuple):
    """What is declared of one key."""

    kind: Kind
    default: Any
    read: Callable[[Any], Any]  # from a value as it is written; its ValueError ends the key's sentence
    holds_numbers: bool  # and so may be a formula of other keys


def _holds_numbers(annotation: Any) -> bool:
    return annotation in (int, float, complex) or any(map(_holds_numbers, get_args(annotation)))


def _in_stored_order(table: type[Table]) -> list[str]:
    """The names of a table's keys. The optimizers' own follow `optimizer`; names of results rest on that."""
    names = list(table.model_fields)
    if table is not Descent:
        return names
    common, cut = names[: -len(OWN_KEYS)], names.index("optimizer") + 1
    return [*common[:cut], *OWN_KEYS, *common[cut:]]


def _declared(table: type[Table], prefix: str = "") -> Iterator[tuple[str, Key]]:
    """The dotted name and the declaration of each key in a table, and in the tables within it."""
    for name in _in_stored_order(table):
        field = table.model_fields[name]
        if isinstance(field.default, Table):
            yield from _declared(type(field.default), f"{name}.")
        else:
            kind = next((mark for mark in field.metadata if isinstance(mark, Kind)), Kind.IDENTITY)
            read: Any = next(mark.func for mark in field.metadata if isinstance(mark, Read))
            yield prefix + name, Key(kind, field.default, read, _holds_numbers(field.annotation))


KEYS = dict(_declared(Tables))
TABLES = list(dict.fromkeys(key.partition(".")[0] for key in KEYS if "." in key))

_NEAR = 0.75  # the likeness of a four-letter word with two letters swapped

# What other programs call these keys; spelling alone would not find them.
_SYNONYMS = {
    "descent.step_size": ["lr", "learning_rate", "eta"],
    "descent.schedule": ["warmup", "scheduler", "lr_schedule"],
    "descent.epsilon": ["eps"],
    "descent.steps": ["epochs", "iterations"],
    "data.samples": ["n"],
    "data.batch": ["batch_size"],
    "data.dim": ["d", "dimension"],
    "data.precision": ["dtype"],
    "repeats": ["starts"],
    **{f"{table}.activation": ["nonlinearity", "sigma"] for table in ("teacher", "student")},
}


def nested(keys: Mapping[str, Any]) -> dict[str, Any]:
    """From dotted keys to a dict for each table."""
    tables: dict[str, Any] = {}
    for key, value in keys.items():
        table, _, name = key.rpartition(".")
        (tables.setdefault(table, {}) if table else tables)[name] = value
    return tables


def check_known(key: str, value: Any = None) -> None:
    """Refuse a dotted key that no spec has, and say what may have been meant."""
    if key in KEYS:
        return
    table, _, name = key.rpartition(".")
    if key in TABLES:
        example = next(known for known in KEYS if known.startswith(f"{key}."))
        raise BadInput(f"{key} is a table and cannot be {values.shown(value)}; set a key in it, as {example}")
    if table in KEYS:
        raise BadInput(f"{table} takes a value, not a table of keys")
    if name in ("threads", "device"):
        raise BadInput(f"{name} is not a key of a spec; pass --{name} to the command, or {name}= in Python")
    raise BadInput(f"unknown key {key[:80]!r}; {suggestion_for(key[:80].lower())}")


def suggestion_for(key: str) -> str:
    """What to write in place of an unknown key."""
    table, _, name = key.rpartition(".")
    names = {known: [known.rpartition(".")[2], *_SYNONYMS.get(known, [])] for known in KEYS}
    meant = [known for known in KEYS if name in names[known]]
    if not meant:
        # Every short word is near some other, so short synonyms count only as they are.
        spellings = {
            word for own, *others in names.values() for word in (own, *others) if word == own or len(word) > 5
        }
        near = get_close_matches(name, spellings, 1, _NEAR)
        meant = [known for known in KEYS if near and near[0] in names[known]]
    if len(meant) > 1 and table:
        meant = get_close_matches(key, meant, 1, cutoff=0)
    if meant := meant or get_close_matches(key, [*TABLES, "sweep"], 1, _NEAR):
        return f"did you mean {' or '.join(meant)}?"
    if table in TABLES:
        return f"[{table}] takes {', '.join(names[known][0] for known in KEYS if known.startswith(table))}"
    return f"a spec has seed, repeats and the tables {', '.join(TABLES)} and sweep"
