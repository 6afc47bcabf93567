"""Time mimicry's SS-GAN and print one line of JSON. Run it with the peer's own Python (docs/performance.md)."""

import argparse
import importlib
import importlib.util
import json
import resource
import statistics
import sys
import time
import types

import torch


def import_networks(resolution):
    """mimicry's top-level packages import an old TensorFlow, so empty modules replace them."""
    root = importlib.util.find_spec("torch_mimicry").submodule_search_locations[0]
    for name, path in (("torch_mimicry", root), ("torch_mimicry.nets", f"{root}/nets")):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [path]
    module = importlib.import_module(f"torch_mimicry.nets.ssgan.ssgan_{resolution}")
    return getattr(module, f"SSGANGenerator{resolution}")(), getattr(module, f"SSGANDiscriminator{resolution}")()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resolution", type=int, default=32)
    parser.add_argument("--batch_size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--channels_last", action="store_true")
    parser.add_argument("--bfloat16", action="store_true")
    parser.add_argument("--sample", action="store_true", help="time sampling instead of training")
    options = parser.parse_args()

    generator, discriminator = import_networks(options.resolution)
    images = torch.rand(options.batch_size, 3, options.resolution, options.resolution) * 2 - 1
    if options.channels_last:
        for network in (generator, discriminator):
            network.to(memory_format=torch.channels_last)
        images = images.contiguous(memory_format=torch.channels_last)
    adam_g, adam_d = (torch.optim.Adam(net.parameters(), 2e-4, betas=(0.0, 0.9)) for net in (generator, discriminator))
    log = types.SimpleNamespace(add_metric=lambda *args, **kwargs: None)

    def run_train_step():
        with torch.autocast("cpu", torch.bfloat16, enabled=options.bfloat16):
            for _ in range(2):
                discriminator.train_step((images, None), generator, adam_d, log, "cpu")
            generator.train_step((images, None), discriminator, adam_g, log, "cpu")

    @torch.no_grad()
    def generate_images():
        generator.eval().generate_images(options.batch_size, "cpu")

    seconds = []
    for _ in range(1 + options.steps):
        start = time.perf_counter()
        generate_images() if options.sample else run_train_step()
        seconds.append(time.perf_counter() - start)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"step_seconds": statistics.median(seconds[1:]), "peak_megabytes": peak_megabytes}))


if __name__ == "__main__":
    main()
