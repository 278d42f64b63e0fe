"""Recover a network's topology from data, with certified convex subproblems.

Names load on first use, because CVXPY, scikit-learn and pandas take seconds to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
