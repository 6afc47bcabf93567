"""Time mimicry's SS-GAN step on a GPU, from as shipped to fully tuned. Run it with the peer's own Python."""

import argparse
import statistics
import time
import types

import torch
from mimicry_step import import_networks

BATCH_SIZE = 64


def rotate_batch(images):
    """Return mimicry's rotations and labels, without its loop over images and its copy from the host."""
    rotated = torch.cat([chunk.rot90(turns, (2, 3)) for turns, chunk in enumerate(images.chunk(4))])
    return rotated, torch.arange(len(images), device=images.device) * 4 // len(images)


def make_step(tuned, bfloat16, graph, compiled):
    generator, discriminator = networks = [network.cuda() for network in import_networks(32)]
    images = torch.rand(BATCH_SIZE, 3, 32, 32, device="cuda") * 2 - 1
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = tuned
    if tuned:
        images = images.contiguous(memory_format=torch.channels_last)
        generator.to(memory_format=torch.channels_last)  # Not the discriminator, whose spectral norm views its kernels.
    if graph:  # A CUDA graph cannot wait for the host, as mimicry's logged probabilities do.
        discriminator._rotate_batch = rotate_batch
        discriminator.compute_probs = lambda **scores: (0, 0)
    if compiled:
        for network in networks:
            network.forward = torch.compile(network.forward)
    adam_g, adam_d = (
        torch.optim.Adam(network.parameters(), 2e-4, betas=(0.0, 0.9), fused=tuned or None, capturable=graph)
        for network in networks
    )
    log = types.SimpleNamespace(add_metric=lambda *args, **kwargs: None)

    def run_step():
        with torch.autocast("cuda", torch.bfloat16, enabled=bfloat16, cache_enabled=False):
            for _ in range(2):
                discriminator.train_step((images, None), generator, adam_d, log, "cuda")
            generator.train_step((images, None), discriminator, adam_g, log, "cuda")

    if not graph:
        return run_step
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            run_step()
    torch.cuda.synchronize()
    recording = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        run_step()
    recording.run_step = run_step  # Keeps the tensors that the recording points to.
    return recording.replay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("tuned", "bfloat16", "graph", "compiled"):
        parser.add_argument(f"--{name}", action="store_true")
    options = parser.parse_args()
    step = make_step(**vars(options))
    milliseconds = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(20):
            step()
        torch.cuda.synchronize()
        milliseconds.append((time.perf_counter() - start) * 1000 / 20)
    variant_name = ", ".join(name for name, value in vars(options).items() if value) or "as shipped"
    print(f"{variant_name}: {statistics.median(milliseconds[1:]):.2f} ms, {torch.cuda.max_memory_allocated() >> 20} MB")


if __name__ == "__main__":
    main()
