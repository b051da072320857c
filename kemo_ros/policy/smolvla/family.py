from kemo_ros.policy.lerobot.checkpoint import vla_family

FAMILY = vla_family("smolvla", unsupported=("adapt_to_pi_aloha", "add_image_special_tokens"))
