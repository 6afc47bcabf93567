"""The base class of the callbacks that `train` takes."""

import keras

from ssgan_tf.inference.trained_run import TrainedRun


class Callback:
    """Override any of the methods. They run on the chief only, and their time does not count as training time.

    Set `stop_training` to end the run with a snapshot and an export: at once from `on_step_end`, and otherwise after
    one more step.
    """

    stop_training = False

    def on_train_begin(self, generator: keras.Model | None, discriminator: keras.Model) -> None:
        """Receive the networks under training, after any checkpoint is restored. Call them with `training=False`."""

    def on_step_end(self, step: int) -> None:
        """Run after each step. On a GPU the step may still be computing."""

    def on_log(self, record: dict[str, float]) -> None:
        """Receive each record of train.jsonl before it is written. Added numbers are logged too."""

    def on_snapshot(self, run: TrainedRun) -> None:
        """Receive each snapshot after it is saved."""

    def on_evaluate(self, record: dict[str, float]) -> None:
        """Receive each record of eval.jsonl."""
