"""Check a run for copies: are its samples nearer to the training photos than held-out photos are? (docs/results.md)"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
from measure import ROOT
from scipy.spatial.distance import cdist

sys.path.insert(0, str(ROOT))

SHOWN_COUNT = 12


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir")
    parser.add_argument("out", type=Path, help="an image: the samples nearest to any photo, each above that photo")
    parser.add_argument("--samples", type=int, default=1000)
    options = parser.parse_args()
    import ssgan_tf

    run = ssgan_tf.load(options.run_dir, snapshot="latest")
    from ssgan_tf.evaluation.extractors import EXTRACTORS
    from ssgan_tf.inference.run_data import open_run_source
    from ssgan_tf.io.images import make_image_grid, save_image

    data = open_run_source(run.run)
    photos, held_out = (np.concatenate(list(images.iterate_batches(64))) for images in (data.train, data.held_out))
    photos = np.concatenate([photos, photos[:, :, ::-1]])  # Training sees the mirror images too.
    samples = run.sample(range(options.samples))
    rows = []
    for name in ("pixels", "resnet18"):
        extractor = EXTRACTORS[name](None)
        train_features, held_out_features, sample_features = (
            extractor.extract_features(np.array_split(images, math.ceil(len(images) / 32)), len(images)).values
            for images in (photos, held_out, samples)
        )
        distances = cdist(sample_features, train_features)
        for set_name, table in (("samples", distances), ("held-out photos", cdist(held_out_features, train_features))):
            low, median = np.percentile(table.min(1), [1, 50])
            print(f"{name}, {set_name} to the nearest training photo: first percentile {low:.2f}, median {median:.2f}")
        closest = distances.min(1).argsort()[:SHOWN_COUNT]
        rows += [samples[closest], photos[distances[closest].argmin(1)]]
    save_image(options.out, make_image_grid(np.concatenate(rows), SHOWN_COUNT))


if __name__ == "__main__":
    main()
