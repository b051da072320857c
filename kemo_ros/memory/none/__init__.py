"""No memory: the baseline."""
