"""The declarative path: CVXPY models, conic solver settings and polishing."""
