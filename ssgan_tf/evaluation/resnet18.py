"""The ResNet-18 of `timm/resnet18.a1_in1k` in Keras, with each batch norm folded into its convolution."""

from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from ssgan_tf.errors import UserError
from ssgan_tf.ops import winograd
from ssgan_tf.ops.pixels import normalize_pixels

REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
INPUT_RESOLUTION = 128
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def fetch_weights() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    except Exception as error:  # The hub's client raises its own errors and those of its HTTP library.
        raise UserError(
            f"Could not download {REPOSITORY} from huggingface.co ({type(error).__name__}). Pass its model.safetensors "
            "as --eval.weights=FILE, or set --eval.extractor=pixels or none."
        ) from None


class _FoldedConv:
    """A convolution and the batch norm after it."""

    def __init__(self, tensors: Mapping[str, np.ndarray], conv: str, norm: str, stride: int, on_cpu: bool) -> None:
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + np.float32(1e-5))
        self.kernel = tf.constant(tensors[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale)
        self.bias = tf.constant(tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale)
        self.stride = stride
        self.on_cpu = on_cpu

    def __call__(self, feature_maps: tf.Tensor) -> tf.Tensor:
        if self.stride == 2:  # PyTorch pads both sides; TensorFlow's SAME would not.
            feature_maps = tf.nn.conv2d(
                _pad_spatially(feature_maps, self.kernel.shape[0] // 2), self.kernel, 2, "VALID"
            )
        elif self.on_cpu and winograd.is_winograd_beneficial(feature_maps, self.kernel.shape, "same"):
            with tf.init_scope():
                transformed = winograd.prepare_kernel(self.kernel, "same")
            feature_maps = winograd.convolve(feature_maps, transformed, "same")
        else:
            feature_maps = tf.nn.conv2d(feature_maps, self.kernel, 1, "SAME")
        return tf.nn.bias_add(feature_maps, self.bias)


class ResNet18(keras.Model):
    """Maps uint8 NHWC images of any size, grayscale or color, to 512 features and 1,000 logits."""

    def __init__(self, tensors: Mapping[str, np.ndarray], on_cpu: bool) -> None:
        super().__init__(name="resnet18", autocast=False, dtype="float32")

        def create_block(name: str, stride: int) -> tuple[_FoldedConv, ...]:
            layers = [("conv1", "bn1", stride), ("conv2", "bn2", 1), ("downsample.0", "downsample.1", 2)][: stride + 1]
            return tuple(
                _FoldedConv(tensors, f"{name}.{conv}", f"{name}.{norm}", conv_stride, on_cpu)
                for conv, norm, conv_stride in layers
            )

        self.stem = _FoldedConv(tensors, "conv1", "bn1", 2, on_cpu)
        self.blocks = [
            create_block(f"layer{layer}.{index}", 2 if layer > 1 and index == 0 else 1)
            for layer in range(1, 5)
            for index in range(2)
        ]
        self.classifier = tf.constant(tensors["fc.weight"].T, shape=(512, 1000))
        self.built = True

    def call(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        feature_maps = (tf.tile(normalize_pixels(images), [1, 1, 1, 3 // images.shape[3]]) - _MEAN) / _DEVIATION
        feature_maps = tf.image.resize(
            feature_maps, [INPUT_RESOLUTION, INPUT_RESOLUTION], "bilinear", antialias=images.shape[1] > INPUT_RESOLUTION
        )
        # After a ReLU, padding with 0 is equivalent to padding with -∞.
        feature_maps = tf.nn.max_pool2d(_pad_spatially(tf.nn.relu(self.stem(feature_maps)), 1), 3, 2, "VALID")
        for first, second, *shortcut in self.blocks:
            feature_maps = tf.nn.relu(
                second(tf.nn.relu(first(feature_maps))) + (shortcut[0](feature_maps) if shortcut else feature_maps)
            )
        features = tf.reduce_mean(feature_maps, [1, 2])
        return features, tf.matmul(features, self.classifier)


def _pad_spatially(feature_maps: tf.Tensor, padding: int) -> tf.Tensor:
    return tf.pad(feature_maps, [[0, 0], [padding, padding], [padding, padding], [0, 0]]) if padding else feature_maps
