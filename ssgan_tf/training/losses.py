"""The method. With s the score, q the pretext head, and (v, t) a view of an image and its target:

L_D = E adversarial_d(s(x), s(G(z))) + β · E pretext_d(q(v(x)), t)    + Σ λ · E penalty
L_G = E adversarial_g(s(x), s(G(z))) + α · E pretext_g(q(v(G(z))), t)

In the paper the adversarial loss is the hinge, the views are the four rotations, and both pretext losses are the
cross-entropy. Each function returns the loss with its terms, as this replica's share of their global means.
"""

import tensorflow as tf

from ssgan_tf.components import Components
from ssgan_tf.training.discriminator_pass import DiscriminatorPass, ImageGroup, Measurements


def compute_discriminator_loss(
    components: Components, forward: DiscriminatorPass, real: tf.Tensor, fake: tf.Tensor, beta: float
) -> Measurements:
    task = components.pretext_task
    real = forward.augment_images(real, "real")
    fake = forward.augment_images(fake, "fake")
    real_output, fake_output = forward.run_packed_discriminator(
        ImageGroup(real, "real", with_views=task is not None),
        ImageGroup(fake, "fake", with_views=task is not None and task.discriminator_uses_fakes),
    )
    mean = forward.compute_global_mean
    loss = mean(components.adversarial_loss.compute_discriminator_loss(real_output.score, fake_output.score))
    terms = {"adversarial_d": loss, "score_real": mean(real_output.score), "score_fake": mean(fake_output.score)}
    if task and real_output.pretext:
        terms[f"{task.name}_d"] = mean(task.compute_discriminator_loss(real_output.pretext, fake_output.pretext))
        terms |= forward.measure_accuracy(f"{task.name}_accuracy", real_output.pretext)
        loss += beta * terms[f"{task.name}_d"]
    for name, regularizer in components.regularizers.items():
        terms[name] = mean(regularizer.compute_penalty(forward.compute_score, real, fake, forward.get_noise(name)))
        loss += regularizer.weight * terms[name]
    return terms | {"loss_d": loss}


def compute_generator_loss(
    components: Components, forward: DiscriminatorPass, real: tf.Tensor, fake: tf.Tensor, alpha: tf.Tensor
) -> Measurements:
    task = components.pretext_task
    groups = [ImageGroup(forward.augment_images(fake, "generator"), "generator", with_views=task is not None)]
    if components.adversarial_loss.generator_uses_real_scores:
        groups.append(ImageGroup(forward.augment_images(real, "real"), "real", with_views=False))
    fake_output, *real_outputs = forward.run_packed_discriminator(*groups)
    real_score = real_outputs[0].score if real_outputs else None
    mean = forward.compute_global_mean
    loss = mean(components.adversarial_loss.compute_generator_loss(real_score, fake_output.score))
    terms = {"adversarial_g": loss}
    if task and fake_output.pretext:
        terms[f"{task.name}_g"] = mean(task.compute_generator_loss(fake_output.pretext))
        terms |= forward.measure_accuracy(f"{task.name}_accuracy_fake", fake_output.pretext)
        loss += alpha * terms[f"{task.name}_g"]
    return terms | {"loss_g": loss}


def compute_pretext_only_loss(
    components: Components, forward: DiscriminatorPass, real: tf.Tensor, beta: float
) -> Measurements:
    """Return L_D without its adversarial term, for a run that has no generator."""
    task = components.pretext_task
    (output,) = forward.run_packed_discriminator(
        ImageGroup(forward.augment_images(real, "real"), "real", with_views=True)
    )
    assert task and output.pretext
    loss = forward.compute_global_mean(task.compute_discriminator_loss(output.pretext, None))
    return {"loss_d": beta * loss, f"{task.name}_d": loss} | forward.measure_accuracy(
        f"{task.name}_accuracy", output.pretext
    )
