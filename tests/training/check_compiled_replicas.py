"""Run by test_distributed.py in its own process: XLA's discriminator passes on two replicas match uncompiled ones."""

import dataclasses

import numpy as np
from helpers import make_definition, make_noise_images

from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.training.devices import configure_devices
from ssgan_tf.training.trainer import Trainer

definition = make_definition({"train.discriminator_updates": 2})
devices = configure_devices(definition.config, "mirrored", 2)
variables = {}
for use_xla in (False, True):
    trainer = Trainer(
        definition, dataclasses.replace(devices, use_xla=use_xla), ImageSet(make_noise_images(40), np.arange(40))
    )
    trainer.run_step()
    trainer.close()
    variables[use_xla] = trainer.state.get_variables()
for name, variable in variables[True].items():
    np.testing.assert_array_equal(*variable.values, err_msg=name)
gradient_names = [name for name in variables[True] if "_adam/mean/" in name]
assert len(gradient_names) == 29
for name in gradient_names:
    np.testing.assert_allclose(
        variables[True][name].numpy(), variables[False][name].numpy(), atol=1e-4, rtol=1e-3, err_msg=name
    )
