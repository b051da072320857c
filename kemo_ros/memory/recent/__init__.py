"""A baseline: KEMO's reader, over the last few seconds."""
