"""Names that LeRobot datasets use."""

STATE = "observation.state"
ACTION = "action"
IMAGE_PREFIX = "observation.images."
# Ours: true where the action was a deliberate disturbance, which training must not imitate.
PERTURBED = "perturbed"
# Ours: true where a person had taken control from the policy.
TAKEOVER = "takeover"
# Ours: when the joints, then each camera's frame, were captured. LeRobot's `timestamp` is index / fps.
CAPTURE_TIME = "capture_time_ns"

VERSIONS = ("v2.0", "v2.1", "v3.0")
INFO = "meta/info.json"
FILES_PER_CHUNK = 1000
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
TASKS = "meta/tasks.parquet"
STATS = "meta/stats.json"


def progress_path(episodes: int) -> str:
    """Ours: the running statistics. The count is in the name, so info.json picks the file that matches it."""
    return f"meta/kemo_statistics-{episodes:06d}.npz"
