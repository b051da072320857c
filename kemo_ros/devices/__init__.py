"""Hardware, without ROS. A driver is a folder whose modules `leader`, `follower` and `camera` are optional."""
