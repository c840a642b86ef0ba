"""Linear regression on streams: one pass, bounded memory, no learning rate to tune."""

from . import dask as dask
from ._core import __version__ as __version__
from ._estimator import KSGDRegressor, load

__all__ = ["KSGDRegressor", "load"]
