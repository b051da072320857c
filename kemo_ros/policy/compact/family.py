from kemo_ros.policy.family import Family

FAMILY = Family(
    "compact",
    runtime="compact",
    trainer="compact",
    extra="train",
    files=("weights.safetensors", "encoder.onnx", "policy.onnx"),
)
