# A node's heartbeat. The supervisor starts an episode only when every node is ready for it.
string node
uint64 episode_id
string problem                        # empty when ready
builtin_interfaces/Time newest_frame  # set by image sources, to anchor the step grid
