"""IMPRINT (arXiv 2610.14406): all that was seen, felt and done, in a fixed number of learned tokens."""
