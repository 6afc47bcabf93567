"""A pretext task: predict how an image's four quadrants were permuted (after Noroozi and Favaro, 2016).

ssgan train --extension=examples/jigsaw.py --loss.self_supervision=custom:jigsaw --run_dir=runs/jigsaw
"""

import itertools

import tensorflow as tf

import ssgan_tf

PERMUTATIONS = list(itertools.permutations(range(4)))
VIEWS_PER_IMAGE = 3


class JigsawTask(ssgan_tf.PretextTask):
    """The default losses are the cross-entropy, so only the views need code. The resolution must be even."""

    name = "jigsaw"
    logit_count = len(PERMUTATIONS)
    noise_size = VIEWS_PER_IMAGE

    def create_views(self, images: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image_count, resolution, _, channel_count = images.shape
        quadrant_size = resolution // 2
        targets = tf.cast(noise * len(PERMUTATIONS), tf.int32)
        quadrants = tf.reshape(images, [image_count, 2, quadrant_size, 2, quadrant_size * channel_count])
        quadrants = tf.reshape(tf.transpose(quadrants, [0, 1, 3, 2, 4]), [image_count, 4, -1])
        # A product with permutation matrices has a dense gradient, unlike a gather of the quadrants.
        matrices = tf.one_hot(tf.gather(PERMUTATIONS, targets), 4)
        views = tf.matmul(tf.reshape(matrices, [image_count, -1, 4]), quadrants)
        views = tf.reshape(views, [-1, 2, 2, quadrant_size, quadrant_size * channel_count])
        views = tf.reshape(tf.transpose(views, [0, 1, 3, 2, 4]), [-1, resolution, resolution, channel_count])
        return views, tf.reshape(targets, [-1])


PRETEXT_TASKS = {"jigsaw": JigsawTask()}
