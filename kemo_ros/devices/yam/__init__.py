"""YAM arms through i2rt's driver, which runs in a process of its own for each arm.

`process`, `motors`, `probe` and `wire` run under i2rt's interpreter. They keep to Python 3.10, and import
only i2rt, what it depends on, and each other.
"""
