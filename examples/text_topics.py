"""Find topics in texts: sparse tf-idf rows, clustered by cosine.

Usage: python examples/text_topics.py [FILE_WITH_ONE_TEXT_A_LINE [N_TOPICS]]

The default texts are the summaries of SciPy's functions, which need no download.
"""

import importlib
import inspect
import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from fastclust import KMeans


def collect_scipy_summaries():
    texts = set()
    for name in "linalg", "optimize", "signal", "special", "stats":
        for _, function in inspect.getmembers(importlib.import_module(f"scipy.{name}"), callable):
            description = (inspect.getdoc(function) or "").partition("\nParameters\n")[0]
            paragraphs = [part for part in description.split("\n\n") if part.endswith(".")]
            texts.update(" ".join(part.split()) for part in paragraphs[:1])
    return sorted(texts)


def main(source=None, n_topics=10):
    texts = (
        Path(source).read_text(encoding="utf-8").splitlines()
        if source
        else collect_scipy_summaries()
    )
    vectorizer = TfidfVectorizer(stop_words="english", min_df=2, token_pattern=r"[^\W\d_]{3,}")
    X = vectorizer.fit_transform(texts)
    has_words = np.flatnonzero(X.getnnz(axis=1))  # an empty row has no direction
    model = KMeans(int(n_topics), metric="cosine", n_init=5, random_state=0).fit(X[has_words])
    words, sizes = vectorizer.get_feature_names_out(), np.bincount(model.labels_)
    most_typical = has_words[model.transform(X[has_words]).argmin(axis=0)]
    for topic in np.argsort(-sizes):
        top_terms = np.argsort(-model.cluster_centers_[topic])[:6]
        print(f"{sizes[topic]:5} texts: {', '.join(words[top_terms])}")
        print(f"{'':13}{texts[most_typical[topic]][:80]!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
