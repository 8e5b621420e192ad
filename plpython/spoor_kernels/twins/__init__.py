"""The twin of an events table."""
