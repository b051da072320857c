"""A policy small enough to train on a CPU, which rolls out from ONNX graphs with no torch."""
