"""RealSense colour cameras, through pyrealsense2."""
