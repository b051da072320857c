# One per step, stamped with the step's time.
std_msgs/Header header
uint64 episode_id
uint32 step
float64 saliency                # 1 when still, lower when moving
uint32 candidates               # events published so far in this episode
uint32 keyframes                # likewise, messages on `keyframes`
