"""Self-Supervised GANs on TensorFlow and Keras.

config = ssgan_tf.load_config("quickstart", {"train.steps": 500})
images = ssgan_tf.train(config, "runs/demo").sample(range(16))
"""

import importlib
from typing import TYPE_CHECKING, Any

from ssgan_tf.config.data_spec import DataSpec as DataSpec
from ssgan_tf.config.loader import load_config as load_config
from ssgan_tf.config.schema import Config as Config
from ssgan_tf.errors import DivergedError as DivergedError
from ssgan_tf.errors import SsganError as SsganError
from ssgan_tf.errors import StoppedError as StoppedError
from ssgan_tf.errors import UserError as UserError
from ssgan_tf.runtime import __version__ as __version__
from ssgan_tf.runtime import console, startup

if TYPE_CHECKING:
    from ssgan_tf.experiments.benchmark import benchmark as benchmark
    from ssgan_tf.experiments.forgetting import forgetting as forgetting
    from ssgan_tf.experiments.report import report as report
    from ssgan_tf.experiments.sweep import sweep as sweep
    from ssgan_tf.inference.trained_run import TrainedRun as TrainedRun
    from ssgan_tf.inference.trained_run import load as load
    from ssgan_tf.models.building import Architecture as Architecture
    from ssgan_tf.objectives.adversarial import AdversarialLoss as AdversarialLoss
    from ssgan_tf.objectives.pretext import PretextTask as PretextTask
    from ssgan_tf.objectives.regularizers import Regularizer as Regularizer
    from ssgan_tf.workflows.evaluate import compare as compare
    from ssgan_tf.workflows.evaluate import evaluate as evaluate
    from ssgan_tf.workflows.prepare import prepare as prepare
    from ssgan_tf.workflows.probe import probe as probe
    from ssgan_tf.workflows.train import train as train
    from ssgan_tf.workflows.user_callback import Callback as Callback

# These names are imported at their first use, because importing TensorFlow takes seconds.
_MODULE_BY_NAME = {
    "AdversarialLoss": "objectives.adversarial",
    "Architecture": "models.building",
    "Callback": "workflows.user_callback",
    "PretextTask": "objectives.pretext",
    "Regularizer": "objectives.regularizers",
    "TrainedRun": "inference.trained_run",
    "benchmark": "experiments.benchmark",
    "compare": "workflows.evaluate",
    "evaluate": "workflows.evaluate",
    "forgetting": "experiments.forgetting",
    "load": "inference.trained_run",
    "prepare": "workflows.prepare",
    "probe": "workflows.probe",
    "report": "experiments.report",
    "sweep": "experiments.sweep",
    "train": "workflows.train",
}
_NAMES_WITHOUT_TENSORFLOW = ("prepare", "report", "sweep")
__all__ = ["Config", "DataSpec", "DivergedError", "SsganError", "StoppedError", "UserError", "load_config"]
__all__ += list(_MODULE_BY_NAME)

startup.set_environment_defaults()
console.configure_logging()


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _NAMES_WITHOUT_TENSORFLOW:
        startup.start_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
