"""The code that runs inside PL/Python. Only `bridge` needs a server."""
