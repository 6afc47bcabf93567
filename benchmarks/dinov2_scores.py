"""Score files of samples on DINOv2's features, to check that a ranking does not depend on ResNet-18 (docs/results.md).

It needs torch and transformers beside this package.
"""

import argparse
import sys

import numpy as np
import torch
from measure import ROOT
from transformers import AutoModel

sys.path.insert(0, str(ROOT))

from ssgan_tf.metrics.distances import compute_frechet_distance, compute_kernel_distance

INPUT_RESOLUTION = 112
MEAN = torch.tensor([0.485, 0.456, 0.406])
DEVIATION = torch.tensor([0.229, 0.224, 0.225])


@torch.no_grad()
def extract_features(model, images):
    batch_features = []
    for batch in torch.from_numpy(images).split(32):
        pixels = ((batch / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)
        batch_features.append(
            model(torch.nn.functional.interpolate(pixels, INPUT_RESOLUTION, mode="bicubic")).pooler_output
        )
    return torch.cat(batch_features).numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="an .npz from `ssgan prepare --out`")
    parser.add_argument("samples", nargs="+", help=".npz files from `ssgan sample`")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    model = AutoModel.from_pretrained("facebook/dinov2-small")
    rng = np.random.default_rng(0)
    real = extract_features(model, rng.permutation(np.load(options.reference)["test_images"])[: options.count])
    for path in options.samples:
        fake = extract_features(model, np.load(path)["images"][: options.count])
        distance = compute_frechet_distance(fake, real)
        print(f"{path}: Fréchet {distance:.0f}, KID {compute_kernel_distance(fake, real, rng):.2f}")


if __name__ == "__main__":
    main()
