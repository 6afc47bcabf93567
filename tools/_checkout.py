"""Make the scripts in this directory use the checkout's package, whether or not it is installed."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from ssgan_tf.cli.main import main

__all__ = ["main"]
