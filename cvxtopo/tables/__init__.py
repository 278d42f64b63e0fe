"""Data, anchors, theta2 and covariances from the files in which people keep them."""

from cvxtopo.tables.covariances import Covariances, pairwise_covariances, read_covariances
from cvxtopo.tables.data import Data, read_data
from cvxtopo.tables.matrices import read_anchors, read_graph, read_theta2

__all__ = [
    "Covariances",
    "Data",
    "pairwise_covariances",
    "read_anchors",
    "read_covariances",
    "read_data",
    "read_graph",
    "read_theta2",
]
