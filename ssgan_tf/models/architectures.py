"""The built-in network families, by their value of `model.blocks`."""

from ssgan_tf.models import dcgan, resnet

ARCHITECTURES = {"sngan": resnet.SNGAN, "paper": resnet.PAPER, "plain": dcgan.PLAIN, "whitened": dcgan.WHITENED}
