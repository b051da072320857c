# The bank as the policy reads it. Latched.
uint64 episode_id
string model                    # fingerprint of the weights that made the embeddings
uint32[] keyframe_ids           # oldest first
uint32 offered                  # messages on `keyframes` taken so far in this episode, kept or not
Tensor[] arrays                 # none if the policy, or its server, encodes the keyframes itself
