"""Any LeRobot checkpoint that predicts chunks, such as ACT, as it is. The VLA families build on this."""
