"""Keeps one check's failure from hiding the others."""

from collections.abc import Callable, Iterable

from kemo_ros.devices.interfaces import DeviceError, Finding
from kemo_ros.errors import KemoError


def fault(device: str, error: Exception) -> Finding:
    if isinstance(error, DeviceError):
        return Finding(device, error.cause, error.next_step)
    cause = " ".join(str(error).split())
    if isinstance(error, KemoError):
        return Finding(device, cause, "correct that, and run `kemo doctor` again")
    if isinstance(error, ImportError):
        next_step = (
            "run `pip install '.[hardware]'` in the kemo_ros repository, and install any library named"
        )
        return Finding(device, f"its driver does not load: {cause}", next_step)
    return Finding(device, f"{type(error).__name__}: {cause}", "replug it; if this stays, report it as a bug")


def guarded(device: str, check: Callable[[], Iterable[Finding]]) -> list[Finding]:
    findings = []
    try:
        for finding in check():
            findings.append(finding)  # noqa: PERF402  (what came before a failure is kept)
    except Exception as error:  # noqa: BLE001
        findings.append(fault(device, error))
    return findings
