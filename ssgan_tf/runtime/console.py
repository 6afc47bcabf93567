"""The package's default log handler: INFO records go to stdout, and warnings to stderr."""

import logging
import sys

from tqdm import tqdm


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        tqdm.write(self.format(record), file=stream)  # Redraws any progress bar below the line.
        stream.flush()


def configure_logging() -> None:
    """Attach the default handler, unless the application configured the `ssgan_tf` logger before the import."""
    logger = logging.getLogger("ssgan_tf")
    if not logger.handlers:
        logger.addHandler(_ConsoleHandler())
        logger.propagate = False
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
