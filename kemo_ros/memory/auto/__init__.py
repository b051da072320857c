"""Our own memory: the opening scene and every event, with its pose, in a bank that sizes itself."""
