# Progress through the episode, from the simulator or a replay.
uint64 episode_id
uint32 steps                    # steps since the start
string[] stages                 # completed, in order
uint32 stage_count
bool done
bool success
string failure                  # why it ended, if it failed
float64 real_time_factor
