"""Sequential patterns in sessions."""
