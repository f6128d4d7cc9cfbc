"""Spectral clustering: a graph, the first eigenvectors of its Laplacian, and labels from those."""

from fastclust._methods.spectral.fit import SpectralResult, fit_spectral, sweep_spectral
from fastclust._methods.spectral.options import SpectralOptions

__all__ = ["SpectralOptions", "SpectralResult", "fit_spectral", "sweep_spectral"]
