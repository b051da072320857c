"""Arms made of Dynamixel X-series servos, over Protocol 2.0."""
