"""Problems as data: validation, objectives, dual bounds and changes of units. No solver runs here."""
