"""Problems as data: validation, objectives, dual bounds and changes of units. NumPy only."""
