"""Measure what training costs beyond its arithmetic, and whether its memory stays constant (docs/performance.md)."""

import argparse
import statistics
import sys
import tempfile
import time
import timeit
from collections import Counter

import psutil
from measure import ROOT, read_train_log

sys.path.insert(0, str(ROOT))

import ssgan_tf

STEPS_PER_CALL = 4


def measure_step_seconds(definition, seconds):
    """Alternately time the real step, one with a fixed batch and no averaging, and several real ones in one call."""
    import tensorflow as tf

    from ssgan_tf.data.configured_source import open_configured_source
    from ssgan_tf.training.devices import configure_devices
    from ssgan_tf.training.trainer import Trainer

    devices = configure_devices(definition.config)
    images = open_configured_source(definition.config).train
    trainer = Trainer(definition, devices, images)
    trainer.trace_step()
    unaveraged_config = definition.config.apply_overrides({"train.average_half_life": 0})
    minimal_trainer = Trainer(definition._replace(config=unaveraged_config), devices, images)
    batches = next(iter(trainer.pipeline.create_dataset(0)))
    run_minimal_step = tf.function(
        lambda batches: devices.strategy.run(minimal_trainer.run_replica_step, (batches,)), autograph=False
    )
    run_several_steps = tf.function(lambda: [trainer.run_step() for _ in range(STEPS_PER_CALL)], autograph=False)
    variants = {
        "real": (trainer.run_step, 1),
        "minimal": (lambda: run_minimal_step(batches), 1),
        "several": (run_several_steps, STEPS_PER_CALL),
    }
    times = {name: [] for name in variants}
    while len(times["real"]) < 4 or sum(sum(values[1:]) for values in times.values()) * STEPS_PER_CALL < seconds:
        for name, (function, step_count) in variants.items():
            times[name].append(timeit.timeit(function, number=STEPS_PER_CALL // step_count) / STEPS_PER_CALL)
    trainer.close()
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def measure_run(config):
    """Train, and return the run's definition, its step seconds, the callbacks' seconds by kind, and the resident MB."""
    train = ssgan_tf.train
    from ssgan_tf.workflows.callbacks import ChiefCallbacks

    callback_seconds = Counter()
    resident_megabytes = []

    def add_timer(name, kind):
        method = getattr(ChiefCallbacks, name)

        def call_with_timer(self, argument, *with_snapshot):
            start_time = time.perf_counter()
            method(self, argument, *with_snapshot)
            callback_seconds["snapshots" if any(with_snapshot) else kind] += time.perf_counter() - start_time
            if name == "on_log":
                resident_megabytes.append(psutil.Process().memory_info().rss / 2**20)

        setattr(ChiefCallbacks, name, call_with_timer)

    for name, kind in (("on_step", "logging"), ("on_log", "logging"), ("on_save", "checkpoints")):
        add_timer(name, kind)
    with tempfile.TemporaryDirectory() as directory:
        definition = train(config, directory).definition
        return definition, read_train_log(directory)[-1]["train_seconds"], callback_seconds, resident_megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="quickstart")
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    config = ssgan_tf.load_config(options.config, {"eval.extractor": "none"})
    definition, train_seconds, callback_seconds, megabytes = measure_run(config)
    overheads = ", ".join(f"{kind} {value / train_seconds:.1%}" for kind, value in callback_seconds.items())
    print(f"steps: {train_seconds:.0f} s; in addition {overheads}")
    print(
        "resident MB after each fifth:", *(f"{megabytes[len(megabytes) * fifth // 5 - 1]:.0f}" for fifth in range(1, 6))
    )
    times = measure_step_seconds(definition, options.seconds)
    print(f"a step: {1e3 * times['real']:.1f} ms; input and averaging {times['real'] / times['minimal'] - 1:.1%}")
    print(f"{STEPS_PER_CALL} steps in a call: {1e3 * times['several']:.1f} ms a step")


if __name__ == "__main__":
    main()
