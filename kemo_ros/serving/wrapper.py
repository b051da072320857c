"""Memory and real-time chunking for an existing openpi client loop. It needs neither ROS nor torch."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kemo_ros.control.planner import Planner, Request
from kemo_ros.errors import KemoError
from kemo_ros.events.pictures import Images
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.keyframes import Keyframe, KeyframeFinder, heard
from kemo_ros.runtime.policy import Observation, Plan
from kemo_ros.serving import fields
from kemo_ros.serving.connection import Connection
from kemo_ros.serving.metadata import Metadata
from kemo_ros.serving.remote import RemotePolicy, Transport

_POLL_S = 0.05


@dataclass(frozen=True)
class _Flight:
    request: Request
    planned: Keyframe[Images]
    plan: Future[Plan]


class KemoClient:
    """Takes the place of openpi's ActionChunkBroker: call `infer` once a step, at `metadata.rate_hz`."""

    def __init__(
        self,
        server: str | Transport,
        *,
        real_time: bool = True,
        model: str | Path | None = None,
        engine: str = "auto",
    ) -> None:
        """`server` is the address of `kemo serve`, or an openpi WebsocketClientPolicy connected to it.

        Without `real_time`, `infer` waits for each plan, as suits a simulator that stands still meanwhile.
        `model` is a copy of the served model, needed only if the detector sees through its encoder.
        """
        self._transport = Connection(server) if isinstance(server, str) else server
        metadata = Metadata.parse(self._transport.get_server_metadata())
        if not metadata:
            raise KemoError("this is a stock openpi server, which has no memory; start it with `kemo serve`")
        self.metadata, self._real_time = metadata, real_time
        self._detection = metadata.detection(Bundle.load(Path(model)) if model else None, engine)
        if self._detection.encoder:
            self._detection.encoder.warm(len(metadata.cameras))
        self._remote = RemotePolicy(self._transport, metadata)
        self._remote.warm(next(iter(metadata.instructions), "warm up"))
        self._planner = Planner(metadata.rate_hz, metadata.replan_steps)
        self._flight: _Flight | None = None
        self.reset()

    def reset(self) -> None:
        """Begin an episode, with an empty memory."""
        self._finder: KeyframeFinder[Images] = KeyframeFinder(
            self._detection, self.metadata.memory.method(), lambda images: images
        )
        self._listener = self.metadata.memory.method().listener(self.metadata.rate_hz)
        self._told: dict[str, Any] = {"phrases": [], "progress": None}
        self._keyframes: list[Keyframe[Images]] = []  # not yet handed over
        self._step, self._begun = -1, False
        self._planner.reset()

    def close(self) -> None:
        if isinstance(self._transport, Connection):
            self._transport.close()

    def infer(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """This step's joint targets as `actions`; and their plan's `keyframe_ids`, `phrases` and `progress`.

        It waits only when no row is left, and raises KemoError if the server then stays silent.
        """
        planner, prompt = self._planner, fields.text(observation.get("prompt", ""), "prompt")
        joints, images = self._take(observation)
        self._land()
        while not self._flight and (request := planner.ask(self._step, joints)):
            self._launch(request, Observation(joints, images, prompt, request.leftover, request.delay_steps))
            self._land()
        assert planner.chunk
        actions = planner.chunk.at(self._step)
        self._finder.commanded(actions.copy())
        return {"actions": actions, "keyframe_ids": list(self._remote.keyframe_ids), **self._told}

    def watch(self, observation: Mapping[str, Any]) -> None:
        """Remember a step that the policy does not drive, such as an example's. It may have an `action`."""
        action = observation.get("action")
        action = None if action is None else fields.joints(action, "action", self.metadata)
        self._take(observation)
        self._planner.reset()
        if action is not None:
            self._finder.commanded(action)

    def _take(self, observation: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        metadata, where = self.metadata, "the observation"
        joints = fields.joints(fields.required(observation, "state", where), "state", metadata)
        # Copied, as a camera may reuse its buffers while the detector still holds this frame.
        images = np.array(fields.images(fields.required(observation, "images", where), "images", metadata))
        self._step += 1
        self._keyframes += self._finder.push(joints, images)[1]
        return joints, images

    def _launch(self, request: Request, observation: Observation) -> None:
        if not self._begun:
            self._remote.begin()
        for keyframe in self._keyframes:
            self._remote.add(keyframe)
        self._keyframes, self._begun = [], True
        planned = Keyframe(request.step, observation.images, observation.joints)
        flight = self._flight = _Flight(request, planned, Future())

        def fly() -> None:
            try:
                flight.plan.set_result(self._remote.plan(observation))
            except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
                flight.plan.set_exception(error)

        # A daemon, so that a silent server cannot keep the program from ending.
        threading.Thread(target=fly, daemon=True).start()

    def _land(self) -> None:
        """Take the plan that is on its way, if it has come or there is nothing else to play."""
        planner, flight = self._planner, self._flight
        playing = self._real_time and planner.chunk and self._step < planner.chunk.end_s
        if not flight or (playing and not flight.plan.done()):
            return
        while wait([flight.plan], _POLL_S).not_done:
            if self._remote.overdue:
                planner.reset()  # by the time it answers, the scene may have changed
                raise KemoError("the server has gone silent")
        self._flight = None
        if error := flight.plan.exception():
            planner.reset()
            raise error
        plan = flight.plan.result()
        planner.answer(flight.request, plan.positions, self._step)
        if self._begun:  # or it is the last episode's
            self._keyframes += heard(self._listener, flight.planned, plan.events)
            self._told = {"phrases": list(plan.phrases), "progress": plan.progress}
