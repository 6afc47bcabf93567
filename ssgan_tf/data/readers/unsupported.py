"""Advice for file types that hold images in a form that no reader supports."""

from collections.abc import Iterable

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")
_ADVICE = {
    (".parquet", ".arrow"): "Parquet and Arrow tables are not read. Load them with the `datasets` package, and save "
    "each image as a file in a directory named after its class.",
    _ARCHIVE_SUFFIXES: "One .zip or .tar(.gz) is read when it is the source itself. Extract several archives, nested "
    "archives or other formats into one directory, and pass that directory.",
    (".npy", ".npz"): "One .npy or .npz is read when it is the source itself. Stack several into one array of shape "
    "(images, height, width, channels).",
    (".h5", ".hdf5", ".mat", ".pkl", ".pickle", ".pt", ".pth", ".mdb", ".tfrecord", ".tfrecords", ".tfrec"): "Load "
    "the data with the library that wrote it, and save it with numpy.savez(path, images=..., labels=...).",
    (".csv", ".tsv", ".json", ".jsonl"): "A table is read only for the labels of image files. Pass the directory that "
    "holds both, or save pixel columns with numpy.savez(path, images=..., labels=...).",
    (".dcm", ".nii", ".fits", ".exr", ".jxl", ".psd", ".svg", ".pdf", ".tga"): "Convert these images to PNG or TIFF.",
    (".mp4", ".mov", ".avi", ".mkv", ".webm"): "Extract video frames first: ffmpeg -i VIDEO frames/%06d.png",
}


def format_advice(suffixes: Iterable[str]) -> str:
    """Return one indented line for each group of `suffixes` that has advice."""
    present = set(suffixes)
    return "".join(
        f"\n  {', '.join(sorted(matches))}: {advice}"
        for group, advice in _ADVICE.items()
        if (matches := present.intersection(group))
    )
