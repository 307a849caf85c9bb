"""A recipe: the typed settings of one experiment, read from TOML. The defaults are those that the papers share."""

import difflib
import math
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic import NonNegativeFloat as Amount
from pydantic import NonNegativeInt as Count

from gaitway_models.bundle import Precision as ServedPrecision
from gaitway_models.errors import GaitwayError

RECIPES = Path(__file__).parent.parent / "recipes"
Share = Annotated[float, Field(ge=0, le=1)]
Precision = Literal["float32", "bfloat16", "float16"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: Any, about: ValidationInfo) -> Any:
        """`augment.mirror = true` would otherwise be a chance of 1, and mirror every sequence."""
        if isinstance(value, bool) and cls.model_fields[str(about.field_name)].annotation is not bool:
            raise ValueError("this takes a value, not true or false")
        return value


class Network(Section):
    name: str | None = None  # A built-in network or `module:Class`. Fine-tuning takes it from the bundle.
    options: dict[str, JsonValue] = {}
    finish_training: bool = True
    freeze_norms: bool = False  # Batch norms keep their statistics, as in evaluation.
    keep_start: Share = 0  # In fine-tuning, the share of the starting weights in the result (Wortsman et al. 2022).


class Data(Section):
    # A benchmark, whose test subjects must stay out of training.
    protocol: Literal["gait3d", "ccpg", "sustech1k", "casia-b", "ccgr-mini"] | None = None
    hold_out: Count = 0  # People kept out of training, on whom the bundle's accuracy is measured.


class Batch(Section):
    people: int = Field(default=8, ge=2)
    sequences: PositiveInt = 16  # Of each person.
    frames: PositiveInt = 30
    ordered: bool = True
    skip: Count = 4  # Ordered frames come from a window this much longer. It is not a stride.

    @property
    def size(self) -> int:
        return self.people * self.sequences


class Augment(Section):
    """The chance of each change to a sequence's silhouettes."""

    perspective: Share = 0
    mirror: Share = 0
    rotate: Share = 0
    degrees: Amount = 10
    pivot: Literal["authors", "centre"] = "authors"


class Optimiser(Section):
    name: Literal["sgd", "adam", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.1
    momentum: float = Field(default=0.9, ge=0, lt=1)  # Adam's first beta.
    weight_decay: Amount = 5e-4
    clip_norm: PositiveFloat | None = None


class Schedule(Section):
    steps: PositiveInt = 60_000
    decay: Literal["milestones", "cosine"] = "milestones"
    milestones: tuple[PositiveInt, ...] = (20_000, 40_000, 50_000)
    factor: Share = 0.1
    warm_up: Count = 0

    def share_at(self, step: int) -> float:
        """The share of the learning rate for the update that follows `step` finished ones."""
        if step < self.warm_up:
            return (step + 1) / self.warm_up
        if self.decay == "cosine":
            return (1 + math.cos(math.pi * (step - self.warm_up) / max(self.steps - self.warm_up, 1))) / 2
        return self.factor ** sum(step >= milestone for milestone in self.milestones)

    def stretched(self, steps: int) -> Self:
        """The same shape over another number of steps."""
        milestones = tuple(math.ceil(milestone * steps / self.steps) for milestone in self.milestones)
        warm_up = self.warm_up * steps // self.steps
        return self.model_copy(update={"steps": steps, "milestones": milestones, "warm_up": warm_up})


class Triplet(Section):
    weight: Amount = 1
    margin: Amount = 0.2
    normalise: bool = False


class CrossEntropy(Section):
    weight: Amount = 1
    scale: PositiveFloat = 16
    smoothing: Share = 0.1


class CustomLoss(Section):
    name: str = Field(pattern=r"^[\w.]+:\w+$")
    weight: Amount = 1
    options: dict[str, JsonValue] = {}


class Losses(Section):
    triplet: Triplet = Triplet()
    cross_entropy: CrossEntropy = CrossEntropy()
    custom: dict[Annotated[str, Field(pattern=r"^\w+$")], CustomLoss] = {}

    @model_validator(mode="after")
    def _something_to_learn(self) -> Self:
        if not (self.triplet.weight or self.cross_entropy.weight or any(x.weight for x in self.custom.values())):
            raise ValueError("at least one loss needs a weight above 0")
        if self.custom.keys() & {"triplet", "cross_entropy", "total"}:
            raise ValueError("a custom loss needs a name of its own")
        return self


class Run(Section):
    """How the machine does the work. These may change when a run resumes."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Precision | Literal["auto"] = "auto"
    channels_last: bool = True
    compile: bool = False
    deterministic: bool = False
    workers: Count | None = None
    log_every: PositiveInt = 50
    checkpoint_seconds: Amount = 300


class Export(Section):
    precision: ServedPrecision = "float32"
    terms: str = ""


class Recipe(Section):
    seed: int = Field(default=0, ge=0, lt=2**32)
    network: Network = Network()
    data: Data = Data()
    batch: Batch = Batch()
    augment: Augment = Augment()
    optimiser: Optimiser = Optimiser()
    schedule: Schedule = Schedule()
    loss: Losses = Losses()
    run: Run = Run()
    bundle: Export = Export()


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def load_recipe(name_or_path: str | Path, overrides: Iterable[str] = (), steps: int | None = None) -> Recipe:
    """A built-in recipe or a `.toml` file. Overrides are `KEY=VALUE`; `steps` stretches the whole schedule."""
    values = _read(_find(str(name_or_path), Path()), ())
    for override in overrides:
        values = _merged(values, _parse_override(override))
    try:
        recipe = Recipe.model_validate(values)
    except ValidationError as error:
        faults = "; ".join(_explain(fault["loc"], fault["type"], fault["msg"]) for fault in error.errors())
        raise _bad(f"{name_or_path}: {faults}") from error
    return recipe if steps is None else recipe.model_copy(update={"schedule": recipe.schedule.stretched(steps)})


def flattened(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as `section.key` names."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _bad(detail: str) -> GaitwayError:
    return GaitwayError("bad_recipe", detail)


def _find(name: str, beside: Path) -> Path:
    path = beside / name if name.lower().endswith(".toml") else RECIPES / f"{name}.toml"
    if not path.is_file():
        raise _bad(f"There is no recipe {name}. Give a .toml file, or one of: {', '.join(recipe_names())}.")
    return path.resolve()


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path in children:
        raise _bad(f"{path} extends itself.")
    try:
        own = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise _bad(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _bad(f"{path} is not valid TOML: {error}.") from error
    parents = own.pop("extends", [])
    values: dict[str, Any] = {}
    for parent in parents if isinstance(parents, list) else [parents]:
        values = _merged(values, _read(_find(str(parent), path.parent), (*children, path)))
    return _merged(values, own)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    if "name" in base and changes.get("name", base["name"]) != base["name"]:
        merged.pop("options", None)  # They were another class's.
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_tables else value
    return merged


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = (piece.strip() for piece in override.partition("="))
    if not (key and equals):
        raise _bad(f"--set takes KEY=VALUE, such as batch.people=16, not {override!r}.")
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # A shell has usually taken the quotes off a string.
    for name in reversed(key.split(".")):
        value = {name: value}
    return dict(value)


def _explain(location: tuple[int | str, ...], kind: str, message: str) -> str:
    key = ".".join(map(str, location))
    if kind != "extra_forbidden":
        return f"{key}: {message}"
    known = flattened(Recipe().model_dump())
    close = [name for name in known if name.endswith(f".{location[-1]}")] or difflib.get_close_matches(key, known, 1)
    return f"unknown key {key}" + (f" (did you mean {' or '.join(close)}?)" if close else "")
