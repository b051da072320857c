# An accepted event with the images of its peak. Stamped with the peak's time.
std_msgs/Header header
uint64 episode_id
uint32 id                       # the peak's step, unique within the episode
sensor_msgs/Image[] images      # policy-sized; each frame_id names its camera
