"""KEMO (arXiv 2606.23589): a bank of event keyframes, read by gated cross-attention."""
