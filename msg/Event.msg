# A saliency peak, accepted as a keyframe or not. Stamped with the peak's time.
std_msgs/Header header
uint64 episode_id
uint32 step
uint32 confirmed_step           # when the peak became known
float64 saliency
float64 visual_change           # cosine distance to the last keyframe; NaN if not compared
bool accepted
string reason
