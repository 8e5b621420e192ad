"""What everything.py times. Each module lists the cases of one kind of input."""
