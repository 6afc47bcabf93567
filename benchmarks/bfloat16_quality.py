"""Train cifar10_small in float32 and in bfloat16, on the same seeds and steps, and report (docs/performance.md).

Without bfloat16 instructions its convolutions are six times slower, so there they are computed as such hardware defines
them: bfloat16 inputs, float32 sums and a bfloat16 result, in the gradients too. All else runs in bfloat16 itself.
"""

import argparse
import sys
from pathlib import Path

from measure import ROOT

sys.path.insert(0, str(ROOT))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="CIFAR-10")
    parser.add_argument("--run_dir", type=Path, default=Path("runs/bfloat16_quality"))
    parser.add_argument("--steps", type=int, default=3887)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16"])
    options = parser.parse_args()
    import ssgan_tf
    from ssgan_tf.runtime.startup import start_tensorflow

    start_tensorflow()
    import tensorflow as tf

    from ssgan_tf.ops import convolution
    from ssgan_tf.training.devices import configure_devices

    if configure_devices(ssgan_tf.load_config("cifar10_small")).compute.dtype != "bfloat16":
        convolve = convolution.convolve
        convolution.convolve = lambda images, kernel, resample: tf.cast(
            convolve(tf.cast(images, tf.float32), tf.cast(kernel, tf.float32), resample), images.dtype
        )
    for precision in options.precisions:
        for seed in options.seeds:
            settings = {"data.source": options.source, "seed": seed, "train.precision": precision}
            settings |= {"train.steps": options.steps, "train.snapshot_every": options.steps, "eval.samples": 2000}
            ssgan_tf.train(ssgan_tf.load_config("cifar10_small", settings), options.run_dir / f"{precision}_{seed}")
    print(ssgan_tf.report([options.run_dir], options.run_dir / "report").read_text())


if __name__ == "__main__":
    main()
