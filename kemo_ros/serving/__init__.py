"""A policy over openpi's websocket protocol: the server, its clients and what they say."""
