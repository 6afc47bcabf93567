import tensorflow as tf

from ssgan_tf.cli.main import run
from ssgan_tf.training.memory_estimate import estimate_peak_bytes


def test_estimate_peak_bytes_counts_simultaneously_live_buffers_once():
    def function(first):
        second = tf.reshape(tf.sin(first), [10, 100])
        third = tf.cos(second)
        return tf.reduce_sum(tf.exp(third) + second)  # The addition has two inputs and one output.

    graph = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([1000])).graph
    assert estimate_peak_bytes(graph) == 3 * 4000


def test_train_refuses_a_batch_that_needs_terabytes(source, tmp_path, capsys):
    flags = [
        "--data.resolution=32",
        "--model.shape=published",
        "--model.generator_width=1024",
        "--model.max_width=1024",
    ]
    flags += ["--model.blocks=paper", "--train.batch_size=32768", "--eval.extractor=none"]
    assert run(["train", f"--run_dir={tmp_path}", f"--data.source={source}", *flags]) == 2
    assert "train.batch_size=32768 needs at least" in capsys.readouterr().err
