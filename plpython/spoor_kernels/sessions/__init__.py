"""Finding sessions: n-grams, entropy jumps, hidden boundaries and generated traces."""
