# What the graph is doing. Latched. A new id clears every node's state.
uint8 WAITING=0
uint8 RUNNING=1
uint8 STOPPED=2
uint8 HOMING=3
uint8 ESTOP=4

uint64 id
uint32 index                    # counts this run's episodes from 0
uint8 phase
string instruction
builtin_interfaces/Time start   # time of step 0; set once RUNNING
