# What the graph is doing. Latched. A new id clears every node's state.
uint8 WAITING=0
uint8 RUNNING=1
uint8 STOPPED=2
uint8 HOMING=3
uint8 ESTOP=4

uint8 UNDECIDED=0
uint8 KEEP=1
uint8 DROP=2

string graph                    # the run that it belongs to; also the frame_id of its joint commands
uint64 id
uint32 index                    # episodes kept before this one, in this run
uint32 revision                 # rises with every change that nodes must act on
uint8 phase
bool teleop                     # the leaders command the arms
string instruction
builtin_interfaces/Time start   # time of step 0; zero until first RUNNING
uint8 verdict                   # set once the episode is over
TaskStatus task                 # as it stood at the verdict
bool last                       # the run is over
string problem                  # why it cannot start, or why it stopped
