"""The live view of a graph. It imports only ROS and Qt, as rqt runs under the system's Python."""
