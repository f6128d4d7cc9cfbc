"""Scores of clusterings, and the choice of k by them."""

from fastclust._methods.scores.choice import CRITERIA, KChoice
from fastclust._methods.scores.search import search_k
from fastclust._methods.scores.silhouette import SilhouetteSample, compute_silhouette_values
from fastclust._methods.scores.sweepers import CenterSweeper, FitSweeper, MedoidSweeper, Sweeper
from fastclust._methods.scores.sweeps import Partition, Sweep, sweep_fits, sweep_kmeans

__all__ = [
    "CRITERIA",
    "CenterSweeper",
    "FitSweeper",
    "KChoice",
    "MedoidSweeper",
    "Partition",
    "SilhouetteSample",
    "Sweep",
    "Sweeper",
    "compute_silhouette_values",
    "search_k",
    "sweep_fits",
    "sweep_kmeans",
]
