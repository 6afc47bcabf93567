import numpy as np
from helpers import EXAMPLES, make_definition, make_noise_images

from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.training.input_pipeline import InputPipeline

IMAGES = ImageSet(make_noise_images(40), np.arange(40))


def make_jigsaw_pipeline():
    return InputPipeline(make_definition({"loss.self_supervision": "custom:jigsaw"}, EXAMPLES / "jigsaw.py"), IMAGES)


def test_get_indices_covers_every_image_once_per_epoch_in_a_new_order():
    pipeline = InputPipeline(make_definition(), IMAGES)
    first, second = np.concatenate([pipeline.get_indices(index) for index in range(5)]).reshape(2, 40)
    assert sorted(first) == sorted(second) == list(range(40))
    assert list(first) != list(second)
    assert list(InputPipeline(make_definition({"seed": -1}), IMAGES).get_indices(0)) != list(first[:16])


def test_get_indices_fills_a_batch_that_is_larger_than_the_set():
    assert sorted(np.bincount(InputPipeline(make_definition(), IMAGES.subset(np.arange(3))).get_indices(0))) == [
        5,
        5,
        6,
    ]


def test_create_dataset_interleaves_the_global_batch_over_replicas_from_any_first_step():
    pipeline = make_jigsaw_pipeline()
    (global_batch,) = list(pipeline.create_dataset(0).take(4))[3]
    for replica_index, (batch,) in enumerate(pipeline.create_dataset(3, (0, 1), 2).take(2)):
        np.testing.assert_array_equal(batch.images, global_batch.images[replica_index::2])
        np.testing.assert_array_equal(batch.latents, global_batch.latents[replica_index::2])
        for name in ("augment_fake", "pretext_real"):
            np.testing.assert_array_equal(batch.noise[name], global_batch.noise[name][replica_index::2])
    assert len(np.unique(global_batch.latents, axis=0)) == 16


def test_new_noise_consumer_has_its_own_streams_and_changes_no_other():
    ((batch,),) = make_jigsaw_pipeline().create_dataset(0).take(1)
    ((baseline,),) = InputPipeline(make_definition(), IMAGES).create_dataset(0).take(1)

    assert batch.noise.keys() - baseline.noise.keys() == {"pretext_real", "pretext_fake", "pretext_generator"}
    assert not np.array_equal(batch.noise["pretext_real"], batch.noise["pretext_generator"])
    for name, noise in baseline.noise.items():
        np.testing.assert_array_equal(batch.noise[name], noise)
