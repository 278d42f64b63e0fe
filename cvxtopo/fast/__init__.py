"""The hand-coded path. It never imports CVXPY and shares no solving code with `exact`."""
