"""Hardware, without ROS. A driver is a folder with any of the modules `leader`, `follower` and `camera`."""
