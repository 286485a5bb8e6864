"""Measurements on a phantom's pictures, to set against its truth."""

import numpy as np
from scipy import ndimage

HALF_WAY = 640  # between the brightness of the liver and of the lesion


def measured_lesion(phantom, time):
    """The LPS centroid and the diameter in mm of the bright blob near the lesion's path."""
    volume = np.stack([phantom.render(i, [time])[0] for i in range(len(phantom.time))])
    offsets = np.mgrid[-18:19, -18:19, -18:19].reshape(3, -1).T
    points = np.rint(phantom.lesion_path(time)) + offsets
    index = (np.linalg.inv(phantom.affine) @ np.c_[points, np.ones(len(points))].T)[2::-1]
    inside = points[ndimage.map_coordinates(volume, index, order=1) > HALF_WAY]
    return inside.mean(axis=0), (6 * len(inside) / np.pi) ** (1 / 3)
