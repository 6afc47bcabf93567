"""Read images from TensorFlow Datasets."""

import io
import itertools
import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ssgan_tf.data.disk_space import require_disk_space
from ssgan_tf.data.options import ReadOptions
from ssgan_tf.data.readers import lsun
from ssgan_tf.data.readers.base import SIZE_SAMPLE_COUNT, Reader, SourceRecord
from ssgan_tf.data.splits import SPLIT_NAMES
from ssgan_tf.errors import UserError, format_suggestion
from ssgan_tf.runtime.startup import start_tensorflow

_logger = logging.getLogger(__name__)
_LOCAL_COPY_ADVICE = "To use a local copy, pass --data.source=PATH with a directory, zip, tar or .npz of the images."
_DEFAULT_OPTIONS = ReadOptions()
# Builders report a missing manual file with many exception types, but with few wordings.
_MISSING_FILE_MESSAGE = re.compile(
    r"does not exist|no such file|not found|must download|manual download", re.IGNORECASE
)


class TfdsDefaults(NamedTuple):
    """The conventional use of a data set.

    `splits` maps each split to TFDS splits. `manual_files` are the files that the user must download, where `{}` is
    the builder config's file name. `encoded_image_bytes` is the mean file size, which estimates the image count
    before TFDS has prepared the data set.
    """

    name: str
    splits: dict[str, list[str]] | None = None
    crop_size: int = 0
    manual_files: tuple[str, ...] = ()
    encoded_image_bytes: int = 0


_TFDS_DEFAULTS = {
    "stl10": TfdsDefaults("stl10", {"train": ["train", "unlabelled"], "test": ["test"]}),
    "celeb_a": TfdsDefaults("celeb_a", crop_size=160),
    "celeb_a_hq": TfdsDefaults("celeb_a_hq/128", manual_files=("{}",)),
    # LSUN has only 300 validation images, so google/compare_gan holds out 1% of the training images.
    "lsun": TfdsDefaults(
        "lsun/bedroom",
        {"train": ["train[:99%]"], "validation": ["validation"], "test": ["train[99%:]"]},
        crop_size=128,
        encoded_image_bytes=15_000,
    ),
    # ImageNet's test images have no labels, so its validation split is the conventional test set.
    "imagenet2012": TfdsDefaults(
        "imagenet2012",
        {"train": ["train"], "test": ["validation"]},
        manual_files=("ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar"),
        encoded_image_bytes=116_000,
    ),
}


class TfdsReader(Reader):
    """`side` (0 if it varies), `channels` and `classes` come from the builder, without a download."""

    def __init__(self, name: str, options: ReadOptions = _DEFAULT_OPTIONS) -> None:
        super().__init__(options)
        start_tensorflow()
        import tensorflow_datasets as tfds

        self.tfds = tfds
        self.family = name.partition("/")[0].partition(":")[0]
        self.defaults = _TFDS_DEFAULTS.get(self.family, TfdsDefaults(name))
        if self.family == "lsun" and options.is_legacy:
            self.defaults = self.defaults._replace(splits=None)
        self.name = self.defaults.name if name == self.family else name
        try:
            self.builder = tfds.builder(self.name)
        except tfds.core.registered.DatasetNotFoundError:
            similar_name = format_suggestion(self.family, tfds.list_builders(with_community_datasets=False))
            raise UserError(f"TensorFlow Datasets has no data set {name}.{similar_name}") from None
        except (ValueError, AssertionError) as error:
            raise UserError(f"TensorFlow Datasets cannot open {name}: {error}") from None
        features = self.builder.info.features
        image_keys = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
        if not image_keys:
            raise UserError(f"tfds:{name} has no images: its features are {', '.join(features.keys())}.")
        label_keys = [key for key, feature in features.items() if isinstance(feature, tfds.features.ClassLabel)]
        self.image_key = "image" if "image" in image_keys else image_keys[0]
        self.label_key = "label" if "label" in label_keys else next(iter(label_keys), None)
        self.native_resolution = min(size or 0 for size in features[self.image_key].shape[:2])
        self.channel_count = 1 if features[self.image_key].shape[-1] == 1 else 3
        self.class_count = features[self.label_key].num_classes if self.label_key else 0
        self.crop_size = self.defaults.crop_size

    def compute_cache_key(self) -> str:
        """A version of a data set never changes."""
        return self.builder.info.full_name

    def sample_image_sizes(self) -> list[int]:
        if declared_size := self.crop_size or self.native_resolution:
            return [declared_size]
        self.download(Path(self.builder.data_dir_root), bytes_per_image=0)
        return self._sample_sizes(itertools.islice(self.read_records(), SIZE_SAMPLE_COUNT))  # TFDS stores it shuffled.

    def download(self, cache_directory: Path, bytes_per_image: int) -> None:
        if not self.builder.is_prepared():
            self._require_manual_files()
            self._require_disk_space(cache_directory, bytes_per_image)
            self._run_builder()
        info = self.builder.info
        self.image_count = sum(info.splits[tfds_split].num_examples for _, tfds_split in self._list_splits())
        if self.label_key:
            self.class_names = list(info.features[self.label_key].names)

    def read_records(self) -> Iterator[SourceRecord]:
        decoders = {self.image_key: self.tfds.decode.SkipDecoding()}
        read_config = self.tfds.ReadConfig(try_autocache=False)
        keys = [key for key in (self.image_key, self.label_key) if key]
        for split, tfds_split in self._list_splits():
            dataset = self.builder.as_dataset(split=tfds_split, decoders=decoders, read_config=read_config)
            for row, example in enumerate(dataset.map(partial(_select_features, keys)).as_numpy_iterator()):
                label = int(example[1]) if self.label_key else None
                open_image = partial(io.BytesIO, example[0])
                yield SourceRecord(f"{tfds_split}/{row}", open_image, split, label, len(example[0]))

    def _list_splits(self) -> list[tuple[str, str]]:
        """Return the (split, TFDS split) pairs that have images."""
        stored = self.builder.info.splits
        splits = self.defaults.splits or {split: [split] for split in SPLIT_NAMES if split in stored}
        if "train" not in splits:
            splits = {"train": list(stored)}
        pairs = [(split, tfds_split) for split, tfds_splits in splits.items() for tfds_split in tfds_splits]
        missing = {tfds_split for _, tfds_split in pairs if tfds_split.partition("[")[0] not in stored}
        if missing and self.defaults.manual_files:
            raise UserError(
                f"{self.builder.data_dir} was prepared without the {' and '.join(sorted(missing))} split. Delete that "
                f"directory, put {' and '.join(map(str, self._list_manual_files()))} in place, and run again."
            )
        return [pair for pair in pairs if pair[1] not in missing and stored[pair[1]].num_examples]

    def _get_download_directory(self) -> Path:
        return Path(self.builder.data_dir_root, "downloads")

    def _list_manual_files(self) -> list[Path]:
        file_name = getattr(self.builder.builder_config, "file_name", "")
        return [
            self._get_download_directory() / "manual" / name.format(file_name) for name in self.defaults.manual_files
        ]

    def _require_manual_files(self) -> None:
        """Check before the builder runs, because ImageNet's stores a partial data set if one tar is missing."""
        if missing_names := [path.name for path in self._list_manual_files() if not path.exists()]:
            raise self._create_manual_download_error(f"Missing: {', '.join(missing_names)}.")

    def _create_manual_download_error(self, reason: str) -> UserError:
        instructions = " ".join(self.builder.MANUAL_DOWNLOAD_INSTRUCTIONS.split())
        return UserError(
            f"{self.name} must be downloaded by hand into {self._get_download_directory() / 'manual'}. {reason} "
            f"{instructions} {_LOCAL_COPY_ADVICE}"
        )

    def _require_disk_space(self, cache_directory: Path, bytes_per_image: int) -> None:
        """Estimate the space from the size of the archives. The TFRecord files are about as large."""
        archive_bytes = sum(path.stat().st_size for path in self._list_manual_files())
        tfds_bytes = archive_bytes
        if self.family == "lsun":
            archive_bytes = lsun.get_download_bytes(self.builder)
            is_downloaded = archive_bytes in (
                path.stat().st_size for path in self._get_download_directory().glob("lsun/*")
            )
            tfds_bytes = archive_bytes * (1 if is_downloaded else 3)  # The zip, the LMDB files and the TFRecord files.
        image_count = archive_bytes // self.defaults.encoded_image_bytes if self.defaults.encoded_image_bytes else 0
        required_bytes = {cache_directory: image_count * bytes_per_image, Path(self.builder.data_dir): tfds_bytes}
        require_disk_space(required_bytes, "TFDS_DATA_DIR or SSGAN_CACHE")

    def _run_builder(self) -> None:
        builder = self.builder
        is_manual = bool(builder.MANUAL_DOWNLOAD_INSTRUCTIONS)
        if self.family == "lsun":
            builder._generate_examples = lsun.read_lmdb_examples
        action = "Preparing" if is_manual else "Downloading"
        _logger.info("%s %s (%s) into %s", action, builder.info.full_name, builder.info.homepage, builder.data_dir)
        try:
            builder.download_and_prepare(download_config=self.tfds.download.DownloadConfig(try_download_gcs=False))
        except Exception as error:  # Builders raise anything from AssertionError to the errors of requests.
            reason = " ".join(str(error).split())[:300]
            if is_manual and not self.defaults.manual_files and _MISSING_FILE_MESSAGE.search(reason):
                raise self._create_manual_download_error(reason) from None
            raise UserError(
                f"{action} {self.name} failed with {type(error).__name__}: {reason} {_LOCAL_COPY_ADVICE}"
            ) from None


def _select_features(keys: list[str], example: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(example[key] for key in keys)
