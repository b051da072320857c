"""Films the run for people to watch."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kemo_ros import msg
from kemo_ros.control.episode import Episode
from kemo_ros.data.video import VideoWriter
from kemo_ros.errors import FileError
from kemo_ros.evaluation.film import Film
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.convert import image_array
from kemo_ros.nodes.streams import Steps
from kemo_ros.step import Step

_log = logging.getLogger(__name__)


class Video(KemoNode):
    def configure(self) -> None:
        run, path = self.run, self.options.video
        if not path:
            raise FileError("video", "name the file to write")
        if self.restarted:  # the first file is left as the crash left it
            path = path.with_stem(f"{path.stem}-{os.getpid()}")
            _log.warning("filming goes on in %s", path)
        self._path, self._film = path, Film(run.cameras)
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()  # the encoder would find out only at the first frame
            self._writer = VideoWriter(path, run.rate_hz, self._film.width_px, self._film.height_px)
        self.resources.callback(self._close)
        self._stage = ""
        self._remembered: Sequence[int] = ()
        self._steps = Steps(self, self._on_step, run.joint_names, run.cameras, topics.image_raw)
        self.subscribe_in_episode(topics.KEYFRAMES, self._on_keyframe)
        self.subscribe_in_episode(topics.MEMORY, self._on_memory)
        self.subscribe_in_episode(topics.TASK, self._on_task)

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.id != before.id:
            self._film.clear()
            self._stage = ""
        self._steps.enter(episode, before)
        self.settle(episode)

    def problem(self) -> str:
        return self._steps.problem()

    def _on_keyframe(self, keyframe: msg.Keyframe) -> None:
        time_s = (keyframe.id - self.run.first_step(self.episode.index)) / self.run.rate_hz
        self._film.add_keyframe(keyframe.id, time_s, image_array(keyframe.images[0]))

    def _on_memory(self, memory: msg.Memory) -> None:
        self._remembered = memory.keyframe_ids

    def _on_task(self, task: msg.TaskStatus) -> None:
        if task.stages:
            self._stage = f"{len(task.stages)} of {task.stage_count} done: {task.stages[-1]}"

    def _on_step(self, step: Step) -> None:
        caption = f"{step.index / self.run.rate_hz:.1f} s   {self._stage}"
        with self._writing():
            self._writer.write(self._film.draw(step.images, caption, self._remembered))

    def _close(self) -> None:
        with self._writing():
            self._writer.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(self._path, f"cannot be written: {error.strerror}") from error


NODE = Video
