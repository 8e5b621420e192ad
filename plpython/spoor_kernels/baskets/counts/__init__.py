"""Distributions of counts, and their fits."""
