"""The environment that ROS reads when it starts."""

import os

from kemo_ros.resources import SHARE

NETWORK_VARIABLE = "KEMO_NETWORK"
_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_PORT_BASE, _PORTS_PER_DOMAIN = 7400, 250  # RTPS's
_FIRST_DATA_PORT, _DATA_PORTS, _LAST_PORT = 20001, 6000, 65300


def node_environment(network: bool) -> dict[str, str]:
    """What a launcher adds for its nodes."""
    return {
        NETWORK_VARIABLE: str(int(network)),
        "PYTHONUNBUFFERED": "1",
        # Each node is a process already; thread pools would only fight over the cores.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MUJOCO_GL": "disable",  # the simulator draws without OpenGL, which takes a while to find
        # Or each image's memory is handed back to the kernel and faulted in again.
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    }


def ros_domain() -> int:
    return int(os.environ.get("ROS_DOMAIN_ID") or 0)


def _port_offset() -> int:
    """By default a process takes over the data port of one that was killed, and may then hear nothing.

    The others go on writing to the shared memory that had that port's name. Odd ports are never discovery's.
    """
    base = _PORT_BASE + _PORTS_PER_DOMAIN * ros_domain()
    first = max(_FIRST_DATA_PORT, base + 11)
    return first - base + 2 * (os.getpid() % max(1, min(_DATA_PORTS, (_LAST_PORT - first) // 2)))


def prepare_ros() -> None:
    """Call before importing any message. Traffic stays on loopback unless KEMO_NETWORK is 1."""
    # Without this, an int put in a float field arrives as zero.
    os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
    os.environ["KEMO_PORT_OFFSET"] = str(_port_offset())
    if os.environ.get(NETWORK_VARIABLE) == "1":
        os.environ.setdefault(_PROFILE_VARIABLE, str(SHARE / "config" / "dds" / "network.xml"))
        return
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    os.environ |= {
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        # Leaves discovery to the profile. LOCALHOST would listen on every interface.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        _PROFILE_VARIABLE: str(SHARE / "config" / "dds" / "loopback.xml"),
    }
