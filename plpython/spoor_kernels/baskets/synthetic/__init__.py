"""Generators of baskets: Quest, NBD, and twins of real data."""
