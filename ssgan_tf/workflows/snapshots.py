"""Score a stored snapshot."""

from ssgan_tf.evaluation.quality import Scorer
from ssgan_tf.inference.trained_run import TrainedRun
from ssgan_tf.runs.jsonl import LogRecord


def score_snapshot(trained: TrainedRun, scorer: Scorer) -> LogRecord:
    """Score the samples of `trained`, and append the record to its eval.jsonl."""
    seeds, labels = scorer.get_sample_inputs()
    record = {"step": trained.step} | scorer.score_images(trained.sampler.iterate_batches(seeds, labels), len(seeds))
    trained.run.eval_log.append_record(record)
    return record
