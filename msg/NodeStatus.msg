# A node's heartbeat.
string node
uint32 revision                       # the newest Episode revision that it has finished acting on
string problem                        # blocks a start; empty when ready
bool fault                            # the problem also stops the arms
builtin_interfaces/Time newest_frame  # set by image sources, to anchor the step grid
