"""One snapshot of a run: its samples, features, Keras models and exports."""

import functools
import itertools
import logging
import operator
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np

from ssgan_tf.components import ModelDefinition, resolve_components
from ssgan_tf.config.data_spec import resolve_data_spec
from ssgan_tf.data.class_distribution import ClassDistribution
from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.errors import UserError
from ssgan_tf.inference.calibration import has_uniform_label_statistics, migrate_statistics
from ssgan_tf.inference.collapse import detect_collapse
from ssgan_tf.inference.features import DiscriminatorRunner
from ssgan_tf.inference.run_data import open_run_source, read_class_distribution, read_class_names
from ssgan_tf.inference.sampler import Sampler, get_default_labels
from ssgan_tf.inference.saved_model import export_network, find_current_export
from ssgan_tf.io.filesystem import PathLike, create_temporary_path, expand_path
from ssgan_tf.io.images import make_image_grid, save_animation, save_image, write_image
from ssgan_tf.io.npz import StreamedArray, save_npz
from ssgan_tf.models.variables import load_weights
from ssgan_tf.runs.checkpoints import Arrays
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.outputs import validate_output_directory, validate_output_file
from ssgan_tf.runtime.extensions import ExtensionArgument, load_extensions, warn_if_changed

MAX_GRID_PIXEL_COUNT = 2**28
logger = logging.getLogger(__name__)

type Labels = int | str | Iterable[int | str] | None
type Images = PathLike | np.ndarray
type Blocks = Sequence[int] | str


def load(run_dir: PathLike, snapshot: str | int = "best", *, extension: ExtensionArgument = None) -> TrainedRun:
    """Open one snapshot of a run.

    Args:
        run_dir: The run directory.
        snapshot: `best` (the latest if none is ranked), `latest` or a step.
        extension: The modules, or Python files, that define the run's `custom:` components.
    """
    run = RunDirectory(run_dir)
    return TrainedRun(run, snapshot, read_model_definition(run, extension))


def read_model_definition(run: RunDirectory, extension: ExtensionArgument) -> ModelDefinition:
    """Resolve the stored config of `run`. Only `extension` is imported, never anything that the run names."""
    config = run.read_config()
    extensions = load_extensions(extension)
    records = run.read_metadata().get("extensions", [])
    warn_if_changed(extensions, records, run.path)
    return ModelDefinition(config, resolve_data_spec(config), resolve_components(config, extensions, records))


class TrainedRun:
    """`config` is the run's, `step` is the snapshot's, and `description` says how the snapshot was selected."""

    def __init__(self, run: RunDirectory, snapshot: str | int, definition: ModelDefinition) -> None:
        self.run = run
        self.definition = definition
        self.config = definition.config
        self.step, self.description = run.select_snapshot(snapshot)

    @functools.cached_property
    def generator(self) -> keras.Model:
        """A trainable float32 copy of the generator: latents, or `[latents, labels]`, to images in [0, 1]."""
        weights = self._generator_weights
        return load_weights(self.definition.build_generator(), weights)

    @functools.cached_property
    def discriminator(self) -> keras.Model:
        """A trainable float32 copy of the discriminator: images to `features`, `score` and `pretext_logits`."""
        return load_weights(self.definition.build_discriminator(), self._discriminator_weights)

    def derive_latents(self, seeds: Iterable[int]) -> np.ndarray:
        """Return the float32 [N, Z] latents from which `sample` generates the images of `seeds`."""
        return self.definition.derive_latents(self._parse_inputs(seeds, None)[0]).numpy()

    def sample(self, seeds: Iterable[int], labels: Labels = None) -> np.ndarray:
        """Return one uint8 NHWC image for each int64 seed.

        `labels` is a class index or name, or one for each seed. The default is the seed modulo the class count.
        """
        return np.concatenate(list(self.sampler.iterate_batches(*self._parse_inputs(seeds, labels))))

    def interpolate(self, seeds: Iterable[int], labels: Labels = None, frames: int = 16) -> np.ndarray:
        """Return a closed loop with `frames` images from each seed's image to the next one's."""
        seed_array, label_array = self._parse_inputs(seeds, labels)
        if len(seed_array) < 2:
            raise UserError(f"An interpolation needs at least 2 seeds, got {len(seed_array)}.")
        if frames < 1:
            raise UserError(f"frames must be at least 1, got {frames}.")
        self._validate_grid_size(len(seed_array) * frames)
        return self.sampler.interpolate(seed_array, label_array, frames)

    def save_interpolation(self, out: PathLike, seeds: Iterable[int], labels: Labels = None, frames: int = 16) -> None:
        """Write the result of `interpolate` to the GIF file `out`."""
        path = validate_output_file(out, [".gif"], [self.config.data.source])
        save_animation(path, self.interpolate(seeds, labels, frames))

    def save_samples(self, out: PathLike, seeds: Iterable[int], labels: Labels = None) -> None:
        """Write a grid (.png, .jpg), an .npz or a directory of `<seed>.png`. The last two take constant memory."""
        seed_array, label_array = self._parse_inputs(seeds, labels)
        batches = self.sampler.iterate_batches(seed_array, label_array)
        path = expand_path(out)
        inputs = [self.config.data.source]
        if path.is_dir() or not path.suffix or str(out).endswith("/"):
            format_name = ("{}_class{}.png" if self.config.model.conditional else "{}.png").format
            validate_output_directory(path, map(format_name, seed_array, label_array, strict=True), inputs)
            for seed, label, image in zip(seed_array, label_array, itertools.chain.from_iterable(batches), strict=True):
                write_image(path / format_name(seed, label), image)
        elif validate_output_file(out, [".png", ".jpg", ".jpeg", ".npz"], inputs).suffix.lower() == ".npz":
            stored_labels = label_array if self.config.model.conditional else None
            save_npz(
                path, {"images": StreamedArray(len(seed_array), batches), "seeds": seed_array, "labels": stored_labels}
            )
        else:
            self._validate_grid_size(len(seed_array))
            save_image(path, make_image_grid(np.concatenate(list(batches))))

    def features(self, images: Images, blocks: Blocks = (), *, pixel_range: str = "") -> Arrays:
        """Return `features`, and `blockK` for each index in `blocks` or for `blocks="all"`.

        `images` is a source, whose `names` and `labels` are returned too, or a uint8 array of the run's image shape.
        `pixel_range` is `data.pixel_range` for a source other than the run's own.
        """
        image_set = self._open_images(images, pixel_range)
        names = self._get_feature_names(blocks)
        batches = list(self.discriminator_runner.iterate_features(image_set, names))
        return {name: np.concatenate([batch[name] for batch in batches]) for name in names} | _get_names_and_labels(
            image_set
        )

    def save_features(self, out: PathLike, images: Images, blocks: Blocks = (), *, pixel_range: str = "") -> None:
        """Write the result of `features` to the .npz file `out`, in constant memory."""
        inputs = [self.config.data.source, None if isinstance(images, np.ndarray) else images]
        output_path = validate_output_file(out, [".npz"], inputs)
        image_set = self._open_images(images, pixel_range)
        names = self._get_feature_names(blocks)
        with ExitStack() as stack:
            paths = {name: stack.enter_context(create_temporary_path(output_path.parent)) for name in names}
            for batch in self.discriminator_runner.iterate_features(image_set, names):
                for name, path in paths.items():
                    with path.open("ab") as file:
                        file.write(batch[name].tobytes())
            arrays = {
                name: np.memmap(path, np.float32, "r").reshape(len(image_set), -1) for name, path in paths.items()
            }
            save_npz(output_path, {**arrays, **_get_names_and_labels(image_set)})
            del arrays  # Windows cannot delete a mapped file.

    def export(self) -> dict[str, Path]:
        """Write a new version of each SavedModel, and return their directories by network name."""
        if self.config.has_generator and (warning := self.detect_collapse()):
            logger.warning(warning)
        return self.write_exports(reuse_current=False)

    def write_exports(self, reuse_current: bool) -> dict[str, Path]:
        """Export each network. With `reuse_current`, keep a newest version that already holds these weights."""
        networks = {"generator": self._generator_weights} if self.config.has_generator else {}
        version_paths = {}
        for name, weights in (networks | {"discriminator": self._discriminator_weights}).items():
            directory = self.run.export_directory / name
            current_path = find_current_export(weights, directory, self.step) if reuse_current else None
            version_paths[name] = current_path or export_network(self.definition, weights, directory, self.step)
        return version_paths

    def detect_collapse(self) -> str | None:
        """Return a warning with the remedy if the samples are nearly identical, else None."""
        return detect_collapse(self.run, self.step, self.sampler, self._classes)

    @functools.cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.definition, self._generator_weights)

    @functools.cached_property
    def discriminator_runner(self) -> DiscriminatorRunner:
        return DiscriminatorRunner(self.definition, self._discriminator_weights)

    @functools.cached_property
    def _classes(self) -> ClassDistribution | None:
        return read_class_distribution(self.run)

    @property
    def _discriminator_weights(self) -> Arrays:
        return self.run.snapshots.load(self.step, "discriminator")

    @functools.cached_property
    def _generator_weights(self) -> Arrays:
        if not self.config.has_generator:
            raise UserError(f"{self.run.path} was trained with no generator. Use `features` or `probe`.")
        network_name = "averaged_generator" if self.config.train.average_half_life else "generator"
        weights = self.run.snapshots.load(self.step, network_name)
        if not has_uniform_label_statistics(self.run):
            return weights
        if self._classes:
            return migrate_statistics(self.definition, weights, self._classes)
        logger.warning(
            "The batch-norm statistics of %s assume equally frequent classes; with others, its samples are distorted. "
            "To recompute them, run `ssgan train --run_dir=%s --data.source=SOURCE` with its training data.",
            self.run.path,
            self.run.path,
        )
        return weights

    def _parse_inputs(self, seeds: Iterable[int], labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Return int64 arrays with one seed and one label for each image."""
        try:
            seed_array = np.fromiter(map(operator.index, seeds), np.int64)
        except OverflowError, TypeError:
            raise UserError("seeds must be a list of integers in [-2**63, 2**63 - 1].") from None
        if not len(seed_array):
            raise UserError("seeds must not be empty.")
        if labels is None:
            return seed_array, get_default_labels(seed_array, self.definition.data_spec.class_count)
        if not self.config.model.conditional:
            raise UserError(f"{self.run.path} is not conditional, so it takes no label.")
        label_list = list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
        if len(label_list) not in (1, len(seed_array)):
            raise UserError(f"labels must have length 1 or {len(seed_array)} (the seed count), got {len(label_list)}.")
        indices = _convert_labels(label_list, read_class_names(self.run))
        return seed_array, np.broadcast_to(np.array(indices, np.int64), seed_array.shape)

    def _validate_grid_size(self, image_count: int) -> None:
        max_count = MAX_GRID_PIXEL_COUNT // self.definition.data_spec.resolution**2
        if image_count > max_count:
            raise UserError(
                f"A grid or an animation has at most {max_count:,} images of this size, got {image_count:,}. "
                "Write a directory or an .npz."
            )

    def _open_images(self, images: Images, pixel_range: str) -> ImageSet:
        if not isinstance(images, np.ndarray):
            data = open_run_source(self.run, images, pixel_range)
            logger.info(data.format_summary(skipped_limit=20))
            return data.all_images
        shape = self.discriminator_runner.image_shape
        if images.dtype != np.uint8 or images.shape[1:] != shape or not len(images):
            raise UserError(
                f"An array must hold uint8 images of shape {shape}, got {images.dtype} {images.shape}. "
                "Files of any size are converted."
            )
        return ImageSet(images, np.arange(len(images)))

    def _get_feature_names(self, blocks: Blocks) -> list[str]:
        if blocks == "all":
            return ["features", *self.discriminator_runner.block_names]
        return ["features", *(f"block{index}" for index in blocks)]


def _convert_labels(labels: Sequence[int | str], class_names: list[str]) -> list[int]:
    """Return the index of each class index or class name."""
    indices: dict[object, int] = {name: index for index, name in enumerate(class_names)}
    indices |= {index: index for index in range(len(class_names))}
    for label in labels:
        if label not in indices:
            classes = ", ".join(f"{index} {name}" for index, name in enumerate(class_names[:100]))
            raise UserError(
                f"labels must be in [0, {len(class_names) - 1}] or class names, got {label}. Classes: {classes}."
            )
    return [indices[label] for label in labels]


def _get_names_and_labels(images: ImageSet) -> Arrays:
    return {key: value for key, value in (("names", images.names), ("labels", images.labels)) if value is not None}
