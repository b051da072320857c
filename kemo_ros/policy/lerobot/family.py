from kemo_ros.policy.family import Family

FAMILY = Family("lerobot", runtime="lerobot", trainer=None, extra="vla", objection=lambda _: "")
