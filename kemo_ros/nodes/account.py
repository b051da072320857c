"""What happened in one episode, gathered from its topics, as a line of text and as a result."""

from dataclasses import dataclass, field
from typing import Any

from kemo_ros import msg
from kemo_ros.nodes.run import Run


@dataclass
class Account:
    run: Run
    index: int
    rejoined: bool = False  # the topics may then no longer hold all of its events
    events: list[msg.Event] = field(default_factory=list)
    saliency: msg.Saliency | None = None
    memory: msg.Memory | None = None
    control: msg.ControlStatus | None = None
    saved: msg.Saved | None = None

    @property
    def keyframes(self) -> list[int]:
        return [event.step for event in self.events if event.accepted]

    @property
    def title(self) -> str:
        if self.run.mode == "replay":
            return f"episode {self.run.played[self.index].index}"
        total = self.run.rules.episodes
        return f"episode {self.index + 1}" + (f" of {total}" if total else "")

    def complete(self, task: msg.TaskStatus) -> bool:
        """Whether every topic has had its say. They arrive in no fixed order."""
        if self.saliency and not self.rejoined and len(self.events) < self.saliency.candidates:
            return False
        if self.run.mode != "replay":
            return bool(self.control) and (bool(self.saved) or not self.run.recording)
        steps, offered = (self.saliency.step + 1, self.saliency.keyframes) if self.saliency else (0, 0)
        # Counted, since what a memory keeps of them is up to its method.
        taken = self.memory.offered if self.memory else 0
        return steps >= task.steps and (not self.run.cameras or taken >= offered)

    def result(self, task: msg.TaskStatus) -> dict[str, Any]:
        if self.run.mode == "replay":
            return {
                "index": self.run.played[self.index].index,
                "keyframes": self.keyframes,
                "memory": list(self.memory.keyframe_ids) if self.memory else [],
            }
        assert self.control
        result = {
            "success": task.success if task.stage_count else None,
            "stages": len(task.stages),
            "failure": task.failure,
            "keyframes": len(self.keyframes),
            "real_time_factor": round(task.real_time_factor, 3) if task.stage_count else 1.0,
            "control_rate_hz": round(self.control.rate_hz, 1),
            "longest_control_gap_ms": round(self.control.longest_gap_ms, 1),
            "starved_ticks": self.control.starved_ticks,
            "refused_chunks": self.control.refused_chunks,
        }
        if saved := self.saved:
            rates_hz = {
                camera: round(rate, 2) for camera, rate in zip(saved.cameras, saved.rates_hz, strict=True)
            }
            result |= {"index": saved.index, "frames": saved.frames, "dropped_frames": saved.dropped_frames}
            result["camera_rates_hz"] = rates_hz
        return result

    def line(self, task: msg.TaskStatus) -> str:
        parts = []
        if task.stage_count:
            outcome = "success" if task.success else f"failed ({task.failure})" if task.failure else "ended"
            parts.append(f"{outcome}, {len(task.stages)} of {task.stage_count} stages")
        if saved := self.saved:
            drops = zip(saved.cameras, saved.drops, saved.rates_hz, strict=True)
            culprits = ", ".join(
                f"{camera}: {count} at {rate:.1f} Hz" for camera, count, rate in drops if count
            )
            parts.append(f"saved as {saved.index}, {saved.frames} frames at {min(saved.rates_hz):.1f} Hz")
            parts.append(f"{saved.dropped_frames} DROPPED ({culprits})" if culprits else "none dropped")
        parts.append(f"{len(self.keyframes)} keyframes")
        if self.control and self.run.mode == "rollout":
            parts.append(
                f"control at {self.control.rate_hz:.0f} Hz, {self.control.starved_ticks} starved ticks"
            )
        if task.stage_count and not self.run.real:
            parts.append(f"real-time factor {task.real_time_factor:.2f}")
        return f"{self.title}: {', '.join(parts)}"
