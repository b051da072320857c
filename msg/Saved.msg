# An episode is safely on disk.
uint64 episode_id
uint32 index                    # in the dataset
uint32 frames
uint32 dropped_frames
string[] cameras
float64[] rates_hz              # achieved, per camera
uint32[] drops                  # per camera
