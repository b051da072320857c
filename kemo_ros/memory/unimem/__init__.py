"""UniMem (arXiv 2608.22869): the policy names its own events, and keeps their phrases and frames."""
