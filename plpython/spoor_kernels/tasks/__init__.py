"""User tasks: chains of requests, found by their kinds, pauses and shared values."""
