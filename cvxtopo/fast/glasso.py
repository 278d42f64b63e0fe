"""The quickest method for SparsePrecision and LaplacianPrecision."""

from cvxtopo.fast.logdet_admm import solve

__all__ = ["solve"]
