"""Every config key, with its default, range and help text."""

import dataclasses
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from ssgan_tf.errors import UserError, format_suggestion

# These are not `type` statements, because `get_choices` reads their arguments.
Blocks = Literal["sngan", "paper", "plain", "whitened"]
Adversarial = Literal["hinge", "non_saturating", "wasserstein", "least_squares"]
SelfSupervision = Literal["none", "rotation", "rotation_only", "multiclass", "label_augmented"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
Extractor = Literal["none", "pixels", "resnet18", "inception"]
type Value = bool | int | float | str

MIN_RESOLUTION = 8
MAX_INFERRED_RESOLUTION = 32
# For these keys, 0 means the value that the source has.
DATA_DERIVED_KEYS = ("data.resolution", "data.channels", "model.classes")
# These keys also take `custom:NAME`, an entry of an extension.
EXTENSIBLE_KEYS = ("model.blocks", "loss.adversarial", "loss.self_supervision")
CUSTOM_PREFIX = "custom:"
_CUSTOM_NAME_PATTERN = CUSTOM_PREFIX + r"[A-Za-z0-9_.-]+"


def define_key(
    default: Value, help_text: str, minimum: float = -math.inf, maximum: float = math.inf, *, mutable: bool = False
) -> Any:
    """Return the dataclass field of a config key. Only a `mutable` key may change when a run resumes."""
    metadata = {"help": help_text, "minimum": minimum, "maximum": maximum, "mutable": mutable}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class DataConfig:
    source: str = define_key(
        "builtin:fashion", "builtin:fashion, a directory, .zip, .tar(.gz), .npz, .npy or tfds:NAME.", mutable=True
    )
    resolution: int = define_key(
        32, f"Width and height in pixels; 0 for the source's own, up to {MAX_INFERRED_RESOLUTION}.", 0, 512
    )
    channels: Literal[0, 1, 3] = define_key(0, "1 for grayscale, 3 for color, 0 for the source's own.")
    pixel_range: str = define_key(
        "", "Stored values of black and white, such as 0,4095, for images that are not 8-bit.", mutable=True
    )


@dataclass(frozen=True)
class AugmentConfig:
    flip: bool = define_key(False, "Flip half of the real images horizontally.")
    color: bool = define_key(False, "DiffAugment: brightness, saturation and contrast.")
    translation: bool = define_key(False, "DiffAugment: shifts of up to an eighth of the resolution.")
    cutout: bool = define_key(False, "DiffAugment: a gray square of half the resolution.")


@dataclass(frozen=True)
class ModelConfig:
    blocks: Blocks = define_key(
        "sngan", "Residual as in SNGAN or the paper's code; or one convolution each, on plain or whitened pixels."
    )
    shape: Literal["published", "pyramid"] = define_key(
        "published", "Widths as published for the resolution, or doubling at each halving of it."
    )
    generator_width: int = define_key(256, "Channels of the generator's last block.", 1, 2048)
    discriminator_width: int = define_key(128, "Channels of the discriminator's first block.", 1, 2048)
    max_width: int = define_key(2048, "Upper bound of every layer's channel count.", 1, 4096)
    latent_size: int = define_key(128, "Length of the latent vector.", 1, 4096)
    self_modulation: bool = define_key(False, "The latent sets the scale and shift of the generator's batch norms.")
    spectral_norm: bool = define_key(True, "Spectral normalization of every discriminator kernel.")
    conditional: bool = define_key(False, "Use labels: conditional batch norm and a projection discriminator.")
    classes: int = define_key(0, "Class count of a conditional model; 0 for the source's own.", 0, 100_000)


@dataclass(frozen=True)
class LossConfig:
    adversarial: Adversarial = define_key(
        "hinge", "The adversarial loss. least_squares applies a sigmoid to the score, as the authors' code does."
    )
    self_supervision: SelfSupervision = define_key("rotation", "The discriminator's pretext task.")
    alpha: float = define_key(0.2, "Weight of the pretext task in the generator's loss.", 0)
    beta: float = define_key(1.0, "Weight of the pretext task in the discriminator's loss.", 0)
    rotated_share: float = define_key(0.25, "Fraction of each batch that the pretext task uses.", 0, 1)
    penalty: float = define_key(0.0, "Weight of the gradient penalty; 0 for none.", 0)
    regularizers: str = define_key("", "Further penalties, separated by commas: custom:NAME or custom:NAME=WEIGHT.")


@dataclass(frozen=True)
class TrainConfig:
    steps: int = define_key(100_000, "Number of generator updates.", 1, 10**9, mutable=True)
    max_minutes: float = define_key(
        0.0, "Limit of the training time, summed over resumes; 0 for none.", 0, mutable=True
    )
    batch_size: int = define_key(64, "Images in an update, over all replicas.", 2, 65_536)
    discriminator_updates: int = define_key(2, "Discriminator updates for each generator update.", 1, 20)
    generator_rate: float = define_key(2e-4, "Adam's learning rate for the generator.", 0)
    discriminator_rate: float = define_key(2e-4, "Adam's learning rate for the discriminator.", 0)
    beta1: float = define_key(0.0, "Adam's decay of the first moment.", 0, 0.999999)
    beta2: float = define_key(0.9, "Adam's decay of the second moment.", 0, 0.999999)
    decay_steps: int = define_key(0, "Length of the linear decay to zero; 0 for none.", 0, 10**9)
    decay: Literal["rates", "alpha", "both"] = define_key("rates", "What train.decay_steps applies to.")
    average_half_life: float = define_key(
        0.05, "Half-life of the averaged generator, as a fraction of the steps so far; 0 for no averaging.", 0, 1
    )
    precision: Precision = define_key(
        "auto", "Dtype of the activations; auto selects the fastest that the hardware supports.", mutable=True
    )
    log_every: int = define_key(100, "Steps between records of train.jsonl.", 1, mutable=True)
    checkpoint_every: int = define_key(1000, "Steps between checkpoints.", 1, mutable=True)
    snapshot_every: int = define_key(5000, "Steps between snapshots, with their grids and scores.", 1, mutable=True)
    keep_checkpoints: int = define_key(3, "Number of checkpoints to keep.", 2, mutable=True)
    keep_snapshots: int = define_key(
        20, "Number of snapshots to keep, evenly spaced, including the best and the latest.", 2, mutable=True
    )
    keep_exports: int = define_key(5, "Number of exported versions to keep.", 1, mutable=True)


@dataclass(frozen=True)
class EvalConfig:
    extractor: Extractor = define_key("none", "The features that samples are scored on.", mutable=True)
    weights: str = define_key("", "A local file for the extractor, instead of its download.", mutable=True)
    samples: int = define_key(10_000, "Number of images to score.", 10, 200_000, mutable=True)
    reference_samples: int = define_key(10_000, "Largest number of reference images.", 10, 200_000, mutable=True)
    split: Literal["auto", "train", "validation", "test"] = define_key(
        "auto", "The reference split; auto is test if there is one, else train.", mutable=True
    )
    seed: int = define_key(0, "Seed of the scored samples and of any subset.", mutable=True)


@dataclass(frozen=True)
class Config:
    """A complete, validated configuration. `name` is that of its preset or file."""

    name: str = define_key("custom", "Name of the config, and of the default run directory.", mutable=True)
    seed: int = define_key(0, "Seed of the weights, the data order and all noise.")
    data: DataConfig = DataConfig()
    augment: AugmentConfig = AugmentConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()

    def __post_init__(self) -> None:
        for key, value in self.to_flat_dict().items():
            validate_value(key, value)
        regularizers = parse_regularizers(self.loss.regularizers)
        if 0 < self.data.resolution < MIN_RESOLUTION:
            raise UserError(f"data.resolution must be at least {MIN_RESOLUTION}, got {self.data.resolution}.")
        if self.loss.self_supervision != "none" and self.pretext_image_count < 1:
            raise UserError(
                f"loss.self_supervision={self.loss.self_supervision} has no image to use: train.batch_size times "
                f"loss.rotated_share is {self.train.batch_size * self.loss.rotated_share:g}. Raise either, or set "
                "loss.self_supervision=none."
            )
        if not self.has_generator and (self.model.conditional or self.loss.penalty or regularizers):
            raise UserError(
                "loss.self_supervision=rotation_only trains no generator and no score head, "
                "so it takes none of model.conditional, loss.penalty and loss.regularizers."
            )

    @property
    def has_generator(self) -> bool:
        return self.loss.self_supervision != "rotation_only"

    @property
    def has_custom_components(self) -> bool:
        values = self.to_flat_dict()
        return any(CUSTOM_PREFIX in str(values[key]) for key in (*EXTENSIBLE_KEYS, "loss.regularizers"))

    @property
    def pretext_image_count(self) -> int:
        """The number of images of a global batch that the pretext task uses."""
        if self.loss.self_supervision == "none":
            return 0
        return int(self.train.batch_size * self.loss.rotated_share + 1e-9)

    def to_flat_dict(self) -> dict[str, Value]:
        """Return every value under its dotted key."""
        return {key: getattr(section, field.name) for key, section, field in _iterate_keys(self)}

    def get_immutable_settings(self) -> dict[str, Value]:
        """Return the values that determine what training computes, which a resume may not change."""
        return {key: value for key, value in self.to_flat_dict().items() if not FIELDS[key].metadata["mutable"]}

    def apply_overrides(self, overrides: dict[str, Value]) -> Config:
        """Return a copy with the dotted keys of `overrides` replaced."""
        section_values: dict[str, dict[str, Any]] = {}
        for key, value in overrides.items():
            section_name, _, field_name = key.rpartition(".")
            section_values.setdefault(section_name, {})[field_name] = validate_value(key, value)
        top_level_values = section_values.pop("", {})
        sections = {name: dataclasses.replace(getattr(self, name), **values) for name, values in section_values.items()}
        return dataclasses.replace(self, **top_level_values, **sections)


def _iterate_keys(section: Any, prefix: str = "") -> Iterator[tuple[str, Any, dataclasses.Field[Any]]]:
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from _iterate_keys(getattr(section, field.name), f"{field.name}.")
        else:
            yield prefix + field.name, section, field


FIELDS = {key: field for key, _, field in _iterate_keys(Config)}
_TYPE_NAMES: dict[Any, str] = {bool: "true or false", int: "an integer", float: "a number", str: "a quoted string"}


def get_choices(key: str) -> list[str]:
    """Return the text of each value that `key` is limited to, or an empty list."""
    annotation = FIELDS[key].type
    choices = list(map(str, get_args(annotation))) if get_origin(annotation) is Literal else []
    return [*choices, f"{CUSTOM_PREFIX}NAME"] if key in EXTENSIBLE_KEYS else choices


def get_value_type(key: str) -> type:
    if key not in FIELDS:
        raise UserError(f"Unknown key {key}.{format_suggestion(key, FIELDS)} `ssgan train --help` lists the keys.")
    return type(FIELDS[key].default)


def validate_value(key: str, value: Any) -> Value:
    """Return `value` in the type of `key`, or raise a UserError that says what the key takes."""
    value_type: Any = get_value_type(key)
    if (value_type is float and type(value) is int) or (
        value_type is int and type(value) is float and value.is_integer()
    ):
        value = value_type(value)
    if type(value) is not value_type:
        raise UserError(f"{key} takes {_TYPE_NAMES[value_type]}, got {value!r}.")
    choices = get_choices(key)
    is_custom = key in EXTENSIBLE_KEYS and re.fullmatch(_CUSTOM_NAME_PATTERN, value)
    if choices and str(value) not in choices and not is_custom:
        raise UserError(
            f"{key} takes one of {', '.join(choices)}, got {value!r}.{format_suggestion(str(value), choices)}"
        )
    minimum = FIELDS[key].metadata["minimum"]
    maximum = FIELDS[key].metadata["maximum"]
    if value_type in (int, float) and not (minimum <= value <= maximum and abs(value) != math.inf):
        bounds = f"between {minimum} and {maximum}" if maximum < math.inf else f"finite and at least {minimum}"
        raise UserError(f"{key} must be {bounds}, got {value}.")
    return value


def parse_regularizers(text: str) -> dict[str, float | None]:
    """Parse `loss.regularizers` into the weight of each `custom:NAME`, or None if it keeps its own weight."""
    weights: dict[str, float | None] = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        match = re.fullmatch(rf"({_CUSTOM_NAME_PATTERN})(?:=((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))?", entry)
        if not match or match[1] in weights:
            raise UserError(
                f"loss.regularizers takes distinct entries custom:NAME or custom:NAME=WEIGHT, got {entry!r}."
            )
        weights[match[1]] = float(match[2]) if match[2] else None
    return weights
