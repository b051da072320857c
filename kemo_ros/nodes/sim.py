"""The simulator, standing in for cameras, arms and leader on their own topics."""

import time

import numpy as np
from rosgraph_msgs.msg import Clock

from kemo_ros import msg
from kemo_ros.control.clock import ticks
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.control.pilot import STALE_S
from kemo_ros.errors import KemoError
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.convert import time_msg
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.passing import Passing
from kemo_ros.nodes.scratch import read_note, write_note
from kemo_ros.nodes.streams import FramePublisher
from kemo_ros.sim.live import LiveTask
from kemo_ros.sim.task import find_task
from kemo_ros.sim.world import PHYSICS_RATE_HZ
from kemo_ros.step import NS_PER_S, step_time_ns

_TICKS_PER_READING = 2
# Physics catches up on a short delay. A longer one slows the world, as the controller has missed it too.
_MAX_DEBT_S = 0.015
_POLL_S = 0.02


class Sim(KemoNode):
    def configure(self) -> None:
        run = self.run
        self._seed = read_note(self.options, "sim").get("seed", run.options.seed + self._episodes_recorded())
        self._wire = JointWire(run.robot.joint_names)
        self._own_wire = JointWire(run.robot.joint_names, self.options.graph_id)
        self._refusal, self._held_ns = Passing(), 0
        self._held = self.publisher(topics.HELD_COMMAND)
        self._scene = Episode()
        self._scene_ns = 0
        self._command: tuple[int, np.ndarray] | None = None
        self._wall_s = 0.0  # spent on the episode's running steps
        self._joints = self.publisher(topics.JOINT_STATES)
        self._leader = self.publisher(topics.LEADER_STATES) if run.mode == "record" else None
        self._clock_topic = self.publisher(topics.CLOCK)
        self._task = self.publisher(topics.TASK)
        self._cameras = [FramePublisher(self, name) for name in run.robot.camera_names]
        self.subscribe(topics.JOINT_COMMANDS.newest(), self._on_command)
        # Last, so that the other nodes discover the topics meanwhile.
        self._live = LiveTask(find_task(run.options.task)(run.robot), demonstrating=run.mode == "record")
        self._live.task.world.render(self._live.task.world.poses())  # compiles the renderer
        self.spawn(self._simulate)

    def enter(self, episode: Episode, before: Episode) -> None:
        """The physics thread settles it."""

    def loses(self, episode: Episode) -> bool:
        return episode.open

    def problem(self) -> str:
        return str(self._refusal)

    def is_fault(self) -> bool:
        return True

    def _episodes_recorded(self) -> int:
        """A resumed recording goes on to new scenes."""
        if self.run.mode != "record" or not self.options.out:
            return 0
        from kemo_ros.data.dataset import Dataset

        try:
            return len(Dataset(self.options.out).episodes)
        except KemoError:  # new, or the recorder is about to say what is wrong with it
            return 0

    def _on_command(self, data: bytes) -> None:
        try:
            command = self._own_wire.read(data)
        except KemoError as error:
            self.counts["refused_commands"] += 1
            self._refusal.note(f"refused a command: {error}")
        else:
            if not self._command or command[0] > self._command[0]:
                self._command = command

    def _await_scene(self) -> None:
        """A restarted simulator has no scene to show, until the episode has been given up."""
        while self.restarted and (not (episode := self.episode).id or self.lost):
            self.settle(episode)  # never the next one, which needs a frame first
            if self.stopping.wait(_POLL_S):
                return

    def _simulate(self) -> None:
        live, wire = self._live, self._wire
        self._await_scene()
        origin_ns, step_wall_s = self.clock.now_ns(), time.monotonic()
        for tick, _ in enumerate(ticks(PHYSICS_RATE_HZ, self.stopping, _MAX_DEBT_S)):
            stamp_ns, episode = step_time_ns(origin_ns, tick, PHYSICS_RATE_HZ), self.episode
            # Commands from before the start belong to the last scene.
            if self._command and self._scene.id == episode.id and self._command[0] > self._scene_ns:
                commanded_ns, command = self._command
                live.task.world.command(command)
                if self._held_ns < commanded_ns < stamp_ns - STALE_S * NS_PER_S:
                    self._hold(stamp_ns, command)
            live.task.world.tick()
            into_step = tick % live.ticks_per_step
            if not into_step:
                now_s = time.monotonic()
                self._step(episode, stamp_ns, now_s - step_wall_s)
                step_wall_s = now_s
            if not into_step % _TICKS_PER_READING:
                self._joints.publish(wire.write(stamp_ns, live.task.world.joints))
                if self._leader:
                    self._leader.publish(wire.write(stamp_ns, live.leader(into_step)))

    def _hold(self, stamp_ns: int, command: np.ndarray) -> None:
        self._held_ns = stamp_ns
        self._held.publish(self._own_wire.write(stamp_ns, command))

    def _step(self, episode: Episode, stamp_ns: int, wall_s: float) -> None:
        live, world = self._live, self._live.task.world
        if episode.id != self._scene.id:
            # A dropped demonstration moves on too, or a scene that defeats the expert would never end.
            live.reset(self._seed)
            self._hold(stamp_ns, world.joints)
            self.counts["scenes"] += 1
            self._wall_s, self._scene_ns = 0.0, stamp_ns
        if episode.open and not (self._scene.start_ns and self._scene.id == episode.id):
            self._seed += 1  # a scene is spent once it is begun
            write_note(self.options, "sim", {"seed": self._seed})
        if not episode.moving and not episode.start_ns:
            self._scene_ns = stamp_ns
        self._scene = episode
        for camera, image in zip(self._cameras, world.render(world.poses()), strict=True):
            camera.publish(stamp_ns, image)
        self._clock_topic.publish(Clock(clock=time_msg(stamp_ns)))
        if episode.phase == Phase.RUNNING and not live.done:
            live.step()
            self._wall_s += wall_s
            self._report(episode)
        else:
            live.rest()
        self.settle(episode)

    def _report(self, episode: Episode) -> None:
        live, task = self._live, self._live.task
        status = msg.TaskStatus(
            episode_id=episode.id,
            steps=live.steps,
            stages=task.stages[: task.progress.stages],
            stage_count=len(task.stages),
            done=live.done,
            success=task.progress.success,
            failure=task.progress.failure,
            real_time_factor=live.steps / self.run.rate_hz / self._wall_s,
        )
        self._task.publish(status)


NODE = Sim
