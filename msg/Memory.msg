# The bank as the policy reads it. Latched.
uint64 episode_id
string model                    # fingerprint of the weights that made the embeddings
uint32[] keyframe_ids           # oldest first
Tensor[] arrays                 # none if the policy, or its server, encodes the keyframes itself
