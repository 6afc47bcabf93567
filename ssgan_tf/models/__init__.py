"""The networks. They know no loss, optimizer or file.

Importing this package registers their classes with Keras, which `keras.saving.load_model` needs.
"""

from ssgan_tf.models import architectures as architectures
