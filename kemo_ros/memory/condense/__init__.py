"""CondenseVLA (arXiv 2610.25927): the last few seconds, condensed into a few slots."""
