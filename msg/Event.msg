# A candidate, accepted as a keyframe or not. Stamped with its step's time.
std_msgs/Header header
uint64 episode_id
uint32 step
uint32 confirmed_step           # when it became known
float64 saliency
float64 visual_change           # cosine distance to an earlier view; NaN if no images were compared
bool accepted
string reason
