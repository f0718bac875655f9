"""SciPy. Its transforms use every core."""

from functools import partial

import numpy as np
import scipy
from scipy import ndimage, optimize

from .with_numpy import bind  # noqa: F401

fft = partial(scipy.fft.fft, workers=-1)
rfft = partial(scipy.fft.rfft, workers=-1)
fft2 = partial(scipy.fft.fft2, workers=-1)


def version():
    return f"SciPy {scipy.__version__}"


def conv2d(image, weights):
    return ndimage.correlate(image[0, 0], weights[0, 0], mode="constant")[None, None]


def spot(points, height, x0, y0, width, floor):
    return height * np.exp(-((points[0] - x0) ** 2 + (points[1] - y0) ** 2) / (2 * width**2)) + floor


def fit(x, y, observed):
    points = np.reshape(np.broadcast_arrays(x, y), (2, -1))
    found = [optimize.curve_fit(spot, points, pixels.ravel(), (80, 5, 5, 1.5, 8))[0] for pixels in observed]
    return np.float32(found)
