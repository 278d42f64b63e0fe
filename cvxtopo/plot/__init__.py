"""Pictures of graphs and fits. They need the `plot` extra."""

from cvxtopo.plot.canvas import save
from cvxtopo.plot.fits import convergence, penalty_path
from cvxtopo.plot.matrices import heat_map
from cvxtopo.plot.networks import network

__all__ = ["convergence", "heat_map", "network", "penalty_path", "save"]
