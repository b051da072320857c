# How the controller kept up while an episode ran, in wall time. Sent when the episode is over.
uint64 episode_id
float64 rate_hz
float64 longest_gap_ms          # between two ticks
uint32 starved_ticks            # with no chunk left to play, after the first chunk
uint32 refused_chunks
