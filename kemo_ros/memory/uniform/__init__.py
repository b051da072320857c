"""A baseline: KEMO's reader, over frames spread evenly through the episode."""
