"""Progress on the terminal: a bar, or one line for each log record if the output is not a terminal."""

import logging

from tqdm import tqdm

from ssgan_tf.config.schema import TrainConfig
from ssgan_tf.training.loop import Progress

logger = logging.getLogger(__name__)


class ProgressBar:
    """`task_name` is that of the pretext task, whose accuracy is shown."""

    def __init__(self, train: TrainConfig, progress: Progress, task_name: str) -> None:
        self.train = train
        self.formats = {
            "loss_d": "D {:.2f}",
            "loss_g": "G {:.2f}",
            f"{task_name}_accuracy": task_name + " {:.2f}",
            "images_per_second": "{:,.0f} img/s",
        }
        self.status_text = ""
        self.metrics_text = ""
        self.start_step = progress.step
        self.start_seconds = progress.train_seconds
        self.bar = tqdm(
            total=1.0,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            disable=None if logger.isEnabledFor(logging.INFO) else True,
            dynamic_ncols=True,
            leave=False,
            miniters=0,
        )

    def update_progress(self, progress: Progress) -> None:
        """Show the time until the earlier of the step limit and the time limit."""
        seconds_per_step = (progress.train_seconds - self.start_seconds) / (progress.step - self.start_step)
        remaining_seconds = (self.train.steps - progress.step) * seconds_per_step
        if self.train.max_minutes:
            remaining_seconds = max(0.0, min(remaining_seconds, self.train.max_minutes * 60 - progress.train_seconds))
        self.status_text = f"step {progress.step}/{self.train.steps}, {tqdm.format_interval(remaining_seconds)} left"
        self.bar.set_description_str(self.status_text + self.metrics_text, refresh=False)
        self.bar.update(progress.train_seconds / (progress.train_seconds + remaining_seconds) - self.bar.n)

    def update_metrics(self, record: dict[str, float]) -> None:
        self.metrics_text = "".join(
            ", " + self.formats[name].format(record[name]) for name in self.formats if name in record
        )
        if self.bar.disable:
            logger.info(self.status_text + self.metrics_text)

    def close(self) -> None:
        self.bar.close()
