"""What is known of the gap before an event, as in the SQL type spoor._stream."""

FREE = -1
INSIDE = 0
CUT = 1
FIRST = 2  # The start of an actor's events: a boundary that says nothing about its neighbours.

# A score is a gap's log odds of being a boundary. One above this is a boundary by a mark.
CERTAIN = 27.0
MARKED = 30.0
