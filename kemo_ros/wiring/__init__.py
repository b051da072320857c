"""The parts of a robot file that say what is plugged in where. Importing these needs no vendor SDK."""
