"""Market baskets: generators, fitted distributions, synthetic twins, itemsets and rules."""
