"""Records a running server's statements for a while, and leaves its settings as they were."""

from pg_spoor.capture.recording import Capture, capture

__all__ = ["Capture", "capture"]
