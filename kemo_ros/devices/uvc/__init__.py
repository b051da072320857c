"""USB webcams, through the V4L2 backend of OpenCV."""
