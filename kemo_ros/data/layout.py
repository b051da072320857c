"""Names that LeRobot datasets use."""

STATE = "observation.state"
ACTION = "action"
IMAGE_PREFIX = "observation.images."
# Ours: true where the action was a deliberate disturbance, which training must not imitate.
PERTURBED = "perturbed"

INFO = "meta/info.json"
FILES_PER_CHUNK = 1000
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
