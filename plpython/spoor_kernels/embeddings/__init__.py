"""Skip-gram embeddings of the events in sessions."""
