"""Undirected graphs: Gaussian graphical models, with or without hidden nodes."""
