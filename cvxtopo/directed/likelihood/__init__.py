"""The parts of `LikelihoodSEM`.

With H = I − A, the inputs of a sample y are H y. A *criterion* says how far from independent they
are: `gaussian`, `shaped` (heavy tails and skew) or `differences` (a constant confounder). `descent`
minimises a criterion, and `search` chooses its support. `choice` lets the data pick the criterion,
with the help of `spikes`, `pollution` and `tails`.
"""
