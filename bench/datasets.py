"""The benchmark's data sets, each built once and kept as a ``.npy`` file.

The cache is ``fastclust`` in the user's cache directory, or ``FASTCLUST_DATA`` if that is set.
"""

import gzip
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FASHION_IMAGES = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
WORDNET_NOUNS = Path("/usr/share/wordnet/data.noun")
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
GAUSSIAN_MEANS = np.array([(1, -1), (5.5, -4.5), (1, 4), (6, 4.5), (9, 0)])


class MissingDataError(Exception):
    """A data set's source is not on this machine; the message says how to get it."""


def load_dataset(name: str, rows: int | None = None) -> Array:
    """Return the first `rows` rows (all by default) of the data set called `name`.

    Examples
    --------
    >>> load_dataset("gaussians", 1000).shape
    (1000, 2)
    """
    if name not in BUILDERS:
        raise ValueError(f"Unknown data set {name!r}; choose from {', '.join(BUILDERS)}.")
    path = get_cache_directory() / f"{name}.npy"
    if not path.exists():
        data = np.ascontiguousarray(BUILDERS[name]())
        path.parent.mkdir(parents=True, exist_ok=True)
        # An atomic rename, so that an interrupted run leaves no partial file.
        temporary = path.with_suffix(f".{os.getpid()}.npy")
        np.save(temporary, data)
        temporary.replace(path)
    return np.array(np.load(path, mmap_mode="r")[:rows])


def get_cache_directory() -> Path:
    """Return the directory that holds the built data sets."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FASTCLUST_DATA") or user_cache / "fastclust")


def make_blobs(n: int, d: int, k: int, dtype: str = "float64", seed: int = 0) -> Array:
    """Generate `n` rows from `k` overlapping Gaussians of unequal size and spread.

    The clusters lie near a subspace of at most 12 dimensions, as real features tend to.
    Well-separated blobs would favor every method that prunes.
    """
    rng = np.random.default_rng([seed, n, d, k])
    rank = min(d, 12)
    groups = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4.0)))
    means = rng.normal(size=(k, rank)) * k ** (1 / rank) * 1.2
    spreads = rng.uniform(0.6, 1.4, size=(k, 1))
    latent = means[groups] + spreads[groups] * rng.normal(size=(n, rank))
    basis = np.linalg.qr(rng.normal(size=(d, rank)))[0].T
    X = rng.standard_normal((n, d), dtype=np.float32).astype(dtype, copy=False)
    X *= 0.5 * np.sqrt(rank / d)
    X += latent.astype(dtype) @ basis.astype(dtype)
    return X


def load_tfidf(rows: int | None = None) -> Any:
    """Return WordNet's noun definitions as unit tf-idf rows in a CSR matrix."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(min_df=2, stop_words="english")
    return vectorizer.fit_transform(_read_noun_definitions()[:rows])


def _build_gaussians() -> Array:
    noise = np.random.default_rng(0).normal(size=(1_000_000, 2))
    return noise + np.tile(GAUSSIAN_MEANS, (200_000, 1))


def _build_moons() -> Array:
    from sklearn.datasets import make_moons

    return np.asarray(make_moons(200_000, noise=0.07, random_state=0)[0])


def _load_photo(name: str) -> Array:
    import skimage.data

    return np.asarray(getattr(skimage.data, name)(), dtype=np.float32) / 255


def _build_pixels() -> Array:
    return _load_photo("retina").reshape(-1, 3)


def _build_patches() -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(_load_photo("astronaut"), (4, 4, 3))
    return np.random.default_rng(0).permutation(windows.reshape(-1, 48))


def _build_fashion() -> Array:
    """Read Fashion-MNIST's training images (Xiao, Rasul and Vollgraf, 2017; MIT licence)."""
    images = gzip.decompress(_read_debian_file(FASHION_IMAGES, "dataset-fashion-mnist"))
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784).astype(np.float32) / 255


def _build_fashion50() -> Array:
    X = load_dataset("fashion").astype(np.float64)
    X -= X.mean(axis=0)
    axes = np.linalg.eigh(X.T @ X)[1]
    return np.asarray(X @ axes[:, :-51:-1])


def _read_noun_definitions() -> list[str]:
    """Return WordNet 3.0's noun definitions (Princeton University), shuffled, without examples."""
    lines = _read_debian_file(WORDNET_NOUNS, "wordnet-base").decode().splitlines()
    glosses = [line.split(" | ", 1)[1] for line in lines if not line.startswith(" ")]
    order = np.random.default_rng(0).permutation(len(glosses))
    return [glosses[i].split('; "')[0].strip() for i in order]


def _build_glosses() -> Array:
    if sys.version_info >= (3, 15) and not find_spec("onnxruntime"):
        raise MissingDataError(
            "the embeddings are unavailable, because onnxruntime has no build for this Python; "
            f"run the benchmark once on Python 3.14 to store them in {get_cache_directory()}"
        )
    texts = _read_noun_definitions()

    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    try:
        vocabulary = hf_hub_download(EMBEDDING_MODEL, "tokenizer.json")
        weights = hf_hub_download(EMBEDDING_MODEL, "onnx/model_quantized.onnx")
    except OSError as error:
        raise MissingDataError(
            f"connect to Hugging Face once, to download {EMBEDDING_MODEL}"
        ) from error
    model = onnxruntime.InferenceSession(weights)
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    tokens = [encode(text).ids for text in texts]
    lengths = np.array([len(ids) for ids in tokens])

    # Texts of one length make a batch, so that no padding is embedded or averaged.
    X = np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):
        members = np.flatnonzero(lengths == length)
        for batch in np.array_split(members, len(members) // 64 + 1):
            ids = np.array([tokens[i] for i in batch], np.int64)
            feed = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            X[batch] = model.run(None, feed)[0].mean(axis=1)
    return np.asarray(X / np.linalg.norm(X, axis=1, keepdims=True))


def _read_debian_file(path: Path, package: str) -> bytes:
    """Read a file that a Debian package installs, or a copy of it in the cache directory."""
    for candidate in (path, get_cache_directory() / path.name):
        if candidate.exists():
            return candidate.read_bytes()
    raise MissingDataError(
        f"apt-get install {package}, or put {path.name} in {get_cache_directory()}"
    )


BUILDERS: dict[str, Callable[[], Array]] = {
    "gaussians": _build_gaussians,
    "moons": _build_moons,
    "pixels": _build_pixels,
    "patches": _build_patches,
    "fashion": _build_fashion,
    "fashion50": _build_fashion50,
    "glosses": _build_glosses,
}


Data = tuple[str, Callable[[], Any]]


def describe_dataset(name: str, rows: int | None = None) -> Data:
    """Return the name and the loader of a data set, or of its first `rows` rows."""
    return f"first {rows:,} {name}" if rows else name, partial(load_dataset, name, rows)


def describe_blobs(n: int, d: int, dtype: str) -> Data:
    """Return the name and the generator of `n` x `d` blobs."""
    return f"{n:,} x {d} {dtype}", partial(make_blobs, n, d, 30, dtype)
