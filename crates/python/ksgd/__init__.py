"""Linear regression on streams: one pass, bounded memory, no learning rate to tune."""

from . import dask as dask
from ._core import __version__ as __version__
from ._estimator import KSGDRegressor, load
from ._examples import DataWarning
from ._fit import fit
from ._groups import by_group, rolling
from ._summary import Summary, TargetSummary

__all__ = [
    "DataWarning",
    "KSGDRegressor",
    "Summary",
    "TargetSummary",
    "by_group",
    "fit",
    "load",
    "rolling",
]
