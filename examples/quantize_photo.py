"""Reduce a photograph to a few colours with k-means.

Usage: python examples/quantize_photo.py [PICTURE [PHOTO]]

The default photograph comes with scikit-learn (by danielbuechele on Flickr, CC BY 2.0).
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_image

from fastclust import KMeans


def main(picture="quantize_photo.png", source=None):
    photo = (
        np.asarray(Image.open(source).convert("RGB")) if source else load_sample_image("china.jpg")
    )
    pixels = photo.reshape(-1, 3)  # bytes are read as they are, with no copy as floats
    figure = Figure((10, 7.2), layout="constrained")
    original, *panels = figure.subplots(2, 2).flat
    original.imshow(photo)
    original.set_title("original")
    for ax, n_colors in zip(panels, (64, 16, 4), strict=True):
        model = KMeans(n_colors, random_state=0).fit(pixels)
        palette = model.cluster_centers_.round().astype(np.uint8)
        ax.imshow(palette[model.labels_].reshape(photo.shape))
        error = np.sqrt(model.inertia_ / pixels.size)
        ax.set_title(f"{n_colors} colours: off by {error:.1f} of 255 (root mean square)")
        print(ax.get_title())
    for ax in figure.axes:
        ax.set_axis_off()
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
