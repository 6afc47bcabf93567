"""Read LSUN's LMDB files for the TFDS builder, whose own reader needs the unmaintained tensorflow_io."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb


def read_lmdb_examples(extracted_dir: str, file_path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Replace `Lsun._generate_examples`, with the same parameter names, example keys and features."""
    with (
        lmdb.open(str(Path(extracted_dir, file_path)), readonly=True, lock=False) as database,
        database.begin() as view,
    ):
        for index, (key, image) in enumerate(view.cursor()):
            yield index, {"id": bytes(key).decode(), "image": io.BytesIO(image)}


def get_download_bytes(builder: Any) -> int:
    """Return the size of the builder's training archive from the checksums that TFDS ships, or 0 if it has none."""
    from tensorflow_datasets.core.download import checksums
    from tensorflow_datasets.image import lsun

    category = builder.builder_config.name
    urls = (lsun.LSUN_SCENE_URL % (category, "train"), lsun.LSUN_OBJECT_URL % category)
    url_infos = checksums.get_all_url_infos()
    return sum(url_infos[url].size for url in urls if url in url_infos)
