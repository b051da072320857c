from kemo_ros.policy.lerobot.checkpoint import vla_family

FAMILY = vla_family("pi05", unsupported=("use_visual_memory", "use_proprioceptive_memory"))
