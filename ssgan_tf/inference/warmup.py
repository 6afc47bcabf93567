"""The requests that TF Serving replays before a new version takes traffic.

Each record is a PredictionLog. Its fields are encoded here by number, because tensorflow-serving-api would pin this
package to the TensorFlow release that it was built for.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import wrappers_pb2


def _encode_field(number: int, payload: bytes) -> bytes:
    """Encode a length-delimited field whose `number` is below 16, as BytesValue's only field with another tag."""
    return bytes([number << 3 | 2]) + wrappers_pb2.BytesValue(value=payload).SerializeToString()[1:]


def write_warmup(saved_model_directory: Path, requests: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Write one PredictRequest for each signature in `requests`, from its inputs by name."""
    path = saved_model_directory / "assets.extra" / "tf_serving_warmup_requests"
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests.items():
            request = _encode_field(1, _encode_field(3, signature.encode()))  # model_spec.signature_name
            for name, value in inputs.items():  # An entry of the `inputs` map.
                tensor = tf.make_tensor_proto(value).SerializeToString()
                request += _encode_field(2, _encode_field(1, name.encode()) + _encode_field(2, tensor))
            writer.write(_encode_field(6, _encode_field(1, request)))  # predict_log.request
