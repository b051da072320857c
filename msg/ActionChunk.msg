# Joint targets. Row i is due at stamp + i * period_s. The stamp is the observation's, plus any time that the arms waited.
std_msgs/Header header
uint64 episode_id
string[] joint_names
float64 period_s
float64[] positions             # rows x joints, row-major
uint32[] keyframe_ids
float32[] attention             # share of attention on each of keyframe_ids
float32 gate                    # mean gate opening, 0 to 1
float32 progress -1             # the share of the work that the memory takes to be done, if it tells
string[] phrases                # the events in the policy's text history, oldest first
