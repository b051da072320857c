# A node's heartbeat.
string node
uint32 pid
uint32 revision                       # the newest Episode revision that it has finished acting on
string problem                        # blocks a start; empty when ready
bool fault                            # the problem also stops the arms
uint64 lost_id                        # an episode that it cannot go on with, having been restarted
string setup                          # a digest of its robot and model, which all nodes must share
builtin_interfaces/Time newest_frame  # set by image sources, to anchor the step grid
