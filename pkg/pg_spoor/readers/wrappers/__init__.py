"""What collectors and hosts put around a log's lines. It comes off before the format is read."""
