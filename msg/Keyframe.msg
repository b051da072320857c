# An accepted event, or a step that the memory method asked for. Stamped with that step's time.
std_msgs/Header header
uint64 episode_id
uint32 id                       # the step; an event and a sampled step may share one
bool sampled                    # asked for by the memory method, not found by the detector
float64[] joints                # at that step, in the model's order
sensor_msgs/Image[] images      # policy-sized; each frame_id names its camera
