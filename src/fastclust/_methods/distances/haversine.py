"""Great-circle distances on the unit sphere, from latitude and longitude in radians."""

import numpy as np

from fastclust._runtime.arrays import Array

# Each column's name and largest magnitude. The tolerance admits limits rounded to float32.
_LIMITS = (("latitude", "pi/2", np.pi / 2), ("longitude", "2*pi", 2 * np.pi))
_TOLERANCE = 1 + 1e-6


def check_coordinates(X: Array, name: str) -> None:
    """Raise unless the rows of X can be (latitude, longitude) in radians."""
    if X.shape[1] != 2:
        raise ValueError(
            f"metric='haversine' needs two columns, latitude and longitude; {name} has "
            f"{X.shape[1]}."
        )
    for values, (coordinate, limit_text, limit) in zip(X.T, _LIMITS, strict=True):
        is_invalid = np.abs(values) > limit * _TOLERANCE
        if is_invalid.any():
            row = is_invalid.argmax()
            raise ValueError(
                f"metric='haversine' needs (latitude, longitude) in radians, but row {row} of "
                f"{name} has the {coordinate} {values[row]:g}, whose magnitude exceeds "
                f"{limit_text}. If the values are degrees, convert them with np.radians({name}); "
                "if longitude comes first, swap the columns."
            )


def project_to_sphere(coordinates: Array) -> Array:
    """Return 3-D points on a sphere of diameter 1."""
    latitude, longitude = coordinates.astype(np.float64).T
    radius = np.cos(latitude)
    return np.c_[radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)] / 2


def convert_chords_to_angles(chords: Array) -> None:
    """Replace Euclidean distances between `project_to_sphere` points with radians, in place."""
    np.arcsin(np.minimum(chords, 1, out=chords), out=chords)
    chords *= 2
