"""Convolution and dense layers with spectral normalization. Weights are float32 for any activation dtype."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import keras
import tensorflow as tf

from ssgan_tf.ops import convolution, winograd
from ssgan_tf.ops.convolution import Resample
from ssgan_tf.runtime.seeding import create_rng

type KernelTransform = Callable[[tf.Tensor], tf.Tensor]
# Glorot uniform, or normal with a standard deviation of 0.02.
type InitializerName = Literal["glorot", "normal"]


@dataclass(frozen=True)
class ComputeOptions:
    """How a network computes. No option changes its function or its stored weights.

    With `constant_weights`, a trace embeds every value that depends only on weights, so it cannot be trained.
    """

    dtype: str = "float32"
    use_winograd: bool = False
    constant_weights: bool = False

    def constant_folding_scope(self) -> contextlib.AbstractContextManager[Any]:
        """Return the scope for operations that depend only on weights."""
        return tf.init_scope() if self.constant_weights else contextlib.nullcontext()


@dataclass(frozen=True)
class LayerOptions:
    """What the layers of one network share. A layer's initial weights depend on `seed`, `network_name` and its name."""

    network_name: str
    seed: int = 0
    initializer: InitializerName = "glorot"
    spectral_norm: bool = False
    compute: ComputeOptions = ComputeOptions()

    def derive_seed(self, layer_name: str) -> int:
        return int(create_rng(self.seed, self.network_name, layer_name).integers(2**31))

    def create_initializer(self, layer_name: str, gain_squared: float = 1) -> keras.Initializer:
        seed = self.derive_seed(layer_name)
        if self.initializer == "normal":
            return keras.initializers.RandomNormal(stddev=0.02, seed=seed)
        return keras.initializers.VarianceScaling(gain_squared, "fan_avg", "uniform", seed=seed)


class PrebuiltLayer(keras.layers.Layer):
    """A layer that creates its weights in its constructor, and casts its inputs itself."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, autocast=False, dtype="float32")
        self.built = True


def read_variable(variable: keras.Variable) -> tf.Tensor:
    return tf.convert_to_tensor(variable.value)


class SpectralNormalization(PrebuiltLayer):
    """Divides a kernel, reshaped to [-1, output_channels], by its largest singular value (Miyato et al., 2018).

    Unlike Keras's layer, it does not overwrite the kernel, and the gradient flows through the divisor.
    """

    def __init__(self, name: str, output_channels: int, options: LayerOptions) -> None:
        super().__init__(f"{name}.spectral")
        initializer = keras.initializers.RandomNormal(stddev=output_channels**-0.5, seed=options.derive_seed(self.name))
        self.vector = self.add_weight((output_channels, 1), initializer, trainable=False, name="vector")

    def call(self, kernel: tf.Tensor, training: bool = False) -> tf.Tensor:
        matrix = tf.reshape(kernel, [-1, kernel.shape[-1]])
        left_vector = tf.stop_gradient(tf.math.l2_normalize(tf.matmul(matrix, self.vector.value)))
        right_vector = tf.matmul(matrix, left_vector, transpose_a=True)
        inverse_sigma = tf.math.rsqrt(2 * tf.nn.l2_loss(right_vector) + 1e-24)
        if training and self.trainable:
            self.vector.value.assign(right_vector * inverse_sigma, read_value=False)
        return kernel * inverse_sigma


class Conv2D(PrebuiltLayer):
    """A square, zero-padded convolution that is fused with its resampling.

    `kernel_transform` is applied after the spectral normalization. `gain_squared` scales the initial variance.
    """

    def __init__(
        self,
        name: str,
        input_channels: int,
        output_channels: int,
        options: LayerOptions,
        *,
        kernel_size: int = 3,
        resample: Resample = "same",
        use_bias: bool = True,
        gain_squared: float = 1,
        kernel_transform: KernelTransform | None = None,
    ) -> None:
        super().__init__(name)
        self.resample = resample
        self.kernel_transform = kernel_transform
        self.compute = options.compute
        kernel_shape = (kernel_size, kernel_size, input_channels, output_channels)
        self.kernel = self.add_weight(kernel_shape, options.create_initializer(name, gain_squared), name="kernel")
        self.bias = self.add_weight((output_channels,), "zeros", name="bias") if use_bias else None
        self.spectral_norm = SpectralNormalization(name, output_channels, options) if options.spectral_norm else None

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        is_beneficial = winograd.is_winograd_beneficial(inputs, self.kernel.shape, self.resample)
        algorithm = winograd if self.compute.use_winograd and is_beneficial else convolution
        with self.compute.constant_folding_scope():
            kernel, bias = _read_kernel_and_bias(self, training)
            if self.kernel_transform:
                kernel = self.kernel_transform(kernel)
            kernel = tf.cast(algorithm.prepare_kernel(kernel, self.resample), inputs.dtype)
        outputs = algorithm.convolve(inputs, kernel, self.resample)
        # On a CPU, the gradient of bias_add sums bfloat16 in bfloat16, and that of add does the same with float16.
        add_bias = tf.add if outputs.dtype == tf.bfloat16 else tf.nn.bias_add
        return outputs if bias is None else add_bias(outputs, tf.cast(bias, outputs.dtype))


class Dense(keras.layers.Dense):
    """Keras's Dense layer in float32, with the network's initializer and spectral normalization."""

    def __init__(
        self, name: str, input_size: int, output_size: int, options: LayerOptions, *, bias: str | None = "zeros"
    ) -> None:
        super().__init__(
            output_size,
            use_bias=bias is not None,
            kernel_initializer=options.create_initializer(name),
            bias_initializer=bias or "zeros",
            name=name,
            dtype="float32",
        )
        self.compute = options.compute
        self.spectral_norm = SpectralNormalization(name, output_size, options) if options.spectral_norm else None
        self.build((None, input_size))

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        with self.compute.constant_folding_scope():
            kernel, bias = _read_kernel_and_bias(self, training)
        outputs = tf.matmul(inputs, kernel)
        return outputs if bias is None else tf.nn.bias_add(outputs, bias)


def _read_kernel_and_bias(layer: Conv2D | Dense, training: bool) -> tuple[tf.Tensor, tf.Tensor | None]:
    kernel = read_variable(layer.kernel)
    if layer.spectral_norm is not None:
        kernel = layer.spectral_norm(kernel, training=training)
    return kernel, None if layer.bias is None else read_variable(layer.bias)


def iterate_layers(network: keras.Layer) -> Iterator[keras.Layer]:
    """Yield `network` and its layers at every depth. Keras has no public method for this."""
    return iter(network._flatten_layers())
