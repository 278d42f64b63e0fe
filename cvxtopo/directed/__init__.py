"""Directed graphs from data whose input variances change between segments."""
