"""One module for each `spoor experiment`; modules that start with _ serve them."""
