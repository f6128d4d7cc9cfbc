"""ISODATA (Ball and Hall, "ISODATA, a novel method of data analysis and pattern classification",
1965): k-means that merges close clusters, drops tiny ones and splits wide ones."""

from fastclust._methods.isodata.fit import IsodataResult, fit_isodata

__all__ = ["IsodataResult", "fit_isodata"]
