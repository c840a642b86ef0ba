"""Linear regression on streams: one pass, bounded memory, no learning rate to tune."""

from . import dask as dask
from ._classifier import KSGDClassifier
from ._core import __version__ as __version__
from ._estimator import KSGDRegressor
from ._examples import DataWarning
from ._fit import fit
from ._groups import by_group, rolling
from ._loading import load
from ._summary import Summary, TargetSummary

__all__ = [
    "DataWarning",
    "KSGDClassifier",
    "KSGDRegressor",
    "Summary",
    "TargetSummary",
    "by_group",
    "fit",
    "load",
    "rolling",
]
