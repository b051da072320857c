# An event that the detector accepted or the policy reported, or a step that the memory method asked for. Stamped with that step's time.
std_msgs/Header header
uint64 episode_id
uint32 id                       # the step; an event and a sampled step may share one
bool sampled                    # asked for by the memory method, not found by the detector
float64[] joints                # at that step, in the model's order
float64[] action                # the command of the step before, if the memory method takes it
int32 kind -1                   # of an event that the policy reported
sensor_msgs/Image[] images      # policy-sized; each frame_id names its camera
