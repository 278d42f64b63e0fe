"""The quickest method for LatentPrecision."""

from cvxtopo.fast.logdet_admm import solve

__all__ = ["solve"]
