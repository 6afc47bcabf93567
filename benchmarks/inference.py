"""Measure the latency of each signature of a run's export, and its sampling speed (docs/performance.md)."""

import sys
import timeit

import numpy as np
from measure import ROOT

sys.path.insert(0, str(ROOT))


def measure_milliseconds(call):
    call()
    return 1e3 * np.median(timeit.repeat(call, number=1, repeat=5))


def main():
    import ssgan_tf

    trained = ssgan_tf.load(sys.argv[1])
    import tensorflow as tf

    for name, directory in trained.write_exports(reuse_current=True).items():
        model = tf.saved_model.load(str(directory))
        for signature, function in model.signatures.items():
            times = []
            for batch in (1, 64):
                specs = function.structured_input_signature[1]
                inputs = {key: tf.zeros([batch, *spec.shape[1:]], spec.dtype) for key, spec in specs.items()}
                times.append(measure_milliseconds(lambda function=function, inputs=inputs: function(**inputs)))
            print(f"{name} {signature}: {times[0]:.1f} ms at batch 1, {times[1]:.1f} ms at batch 64")
    print(f"sample: {128e3 / measure_milliseconds(lambda: trained.sample(range(128))):.0f} images a second")


if __name__ == "__main__":
    main()
