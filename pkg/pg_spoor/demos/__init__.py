"""The examples of `spoor demo`, and the logs that they make."""
