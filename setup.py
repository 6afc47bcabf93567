"""The metadata is in pyproject.toml. This file puts configs/ inside the wheel, as ssgan_tf/presets."""

from setuptools import find_namespace_packages, setup

setup(
    packages=[
        *find_namespace_packages(include=["ssgan_tf", "ssgan_tf.*"], exclude=["*.__pycache__"]),
        "ssgan_tf.presets",
        "ssgan_tf.presets.sweeps",
    ],
    package_dir={"ssgan_tf.presets": "configs"},
    package_data={"": ["*.toml", "*.npz", "NOTICE", "py.typed"]},
)
