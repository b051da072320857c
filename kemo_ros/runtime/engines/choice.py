"""Picks an engine and a precision by trying them, and remembers the pick."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import digest, staged
from kemo_ros.runtime.engines.accuracy import InaccurateError, Judge
from kemo_ros.runtime.engines.cache import alone, building, folder_of
from kemo_ros.runtime.engines.catalogue import GRAPH_REFERENCE, KINDS, MODULE_REFERENCE, Kind, parse_engine
from kemo_ros.runtime.engines.interface import FP32, Model, Runner

_REVISION = 1  # raise it when engines are built or judged differently
_MIN_SAMPLES = 4
_MIN_CONTRAST = 5  # levels of 255
# To displace the best so far. Less is noise, or is not worth loading another library into each node.
_MIN_GAIN, _MIN_GAIN_MS = 0.1, 2.0
_MAX_CPU_GAIN = 8  # no engine on the CPU beats the reference by more
_log = logging.getLogger(__name__)


class Choice(BaseModel):
    format_version: Literal[1] = 1
    engine: str
    precision: str = FP32
    built: str = Field(default="", pattern=r"^[\w-]*$")  # a folder beside this record
    ms: float = 0.0
    accuracy: str = "the reference"
    warning: str = ""


@dataclass(frozen=True)
class Started:
    choice: Choice
    runner: Runner


def start(model: Model, request: str, threads: int) -> Started:
    return _Contest(model, request, threads).start()


class _Contest:
    def __init__(self, model: Model, request: str, threads: int) -> None:
        self._model, self._threads, self._folder = model, threads, folder_of(model)
        name, self._precision = parse_engine(request)
        self._auto = name == "auto"
        # torch on the CPU is never the fastest, and takes seconds to import.
        self._kinds = (
            [kind for kind in KINDS.values() if kind is not MODULE_REFERENCE and not kind.obstacle(model)]
            if self._auto
            else [KINDS[name]]
        )
        if not self._auto and (obstacle := KINDS[name].obstacle(model)):
            raise KemoError(f"engine {name} cannot start: {obstacle}")
        self._reference = MODULE_REFERENCE if name.startswith("torch") else GRAPH_REFERENCE
        # Blank frames, as from a covered lens, would vouch for anything.
        if (
            model.samples is None
            or sum(frame.std() > _MIN_CONTRAST for frame in model.samples) < _MIN_SAMPLES
        ):
            if self._precision not in ("", FP32):
                raise KemoError(
                    f"engine {request} cannot start: {model.name} has no real images to check it on"
                )
            self._precision = FP32
        if self._auto and self._precision:
            self._kinds = [kind for kind in self._kinds if self._precision in kind.precisions]

    def start(self) -> Started:
        model = self._model
        if self._kinds == [self._reference]:
            return self._open(Choice(engine=self._reference.name))
        self._images = "" if model.samples is None else hashlib.sha256(model.samples.tobytes()).hexdigest()
        computer = [(kind.name, kind.installation(), kind.device()) for kind in self._kinds]
        stem = f"choice-{digest(_REVISION, model.batch, self._precision, computer)}"
        effect = model.effect and (model.effect.identity, model.effect.tolerance)
        record = self._folder / f"{stem}-{digest(self._images, effect)}.json"
        if not (started := self._reopen(record)):
            with alone(self._folder, "choosing"):
                if not (started := self._reopen(record)):
                    started = self._choose(record, sorted(self._folder.glob(f"{stem}-*.json")))
                    with staged(record) as draft:
                        draft.write_text(started.choice.model_dump_json(indent=2))
        if started.choice.warning:
            _log.warning("%s. Delete %s to try again.", started.choice.warning, record)
        return started

    def _reopen(self, record: Path) -> Started | None:
        with suppress(KemoError):  # building it again will tell why
            return self._open(choice) if (choice := _read(record)) else None
        return None

    def _open(self, choice: Choice) -> Started:
        with starting(choice.engine):
            backend, built = KINDS[choice.engine].load(), self._folder / choice.built
            return Started(choice, backend.start(self._model, choice.precision, built, self._threads))

    def _choose(self, record: Path, others: Sequence[Path]) -> Started:
        reference = self._open(Choice(engine=self._reference.name))
        judge = Judge(self._model, reference.runner)
        reference.choice.ms = judge.reference.best_ms
        if (broken := _read(record)) and broken.built:
            # The same or nothing: a GPU that is full today must not demote the model for good.
            self._precision = broken.precision
            shutil.rmtree(self._folder / broken.built, ignore_errors=True)
            try:
                return self._enter(KINDS[broken.engine], judge)
            except KemoError as error:
                raise KemoError(f"{error}. It worked before; delete {record} to choose again") from error
        for choice in filter(None, map(_read, others)):
            # What won on other images needs only to pass on these.
            if choice.precision != FP32:
                with suppress(KemoError):
                    return self._judged(choice, judge)
        return self._race(reference, judge) if self._auto else self._enter(self._kinds[0], judge)

    def _race(self, best: Started, judge: Judge) -> Started:
        failures, gpu_works = [], False
        before = set(self._folder.iterdir())
        for kind in self._kinds:
            floor_ms = 0 if kind.on_gpu else judge.reference.best_ms / _MAX_CPU_GAIN
            if kind is self._reference or not _beats(floor_ms, best.choice.ms):
                continue
            try:
                entrant = self._enter(kind, judge)
            except FileError:  # a full disk, say, which must not be remembered as this engine's fault
                raise
            except KemoError as error:
                _log.info("%s", error)
                failures += [str(error)] * kind.on_gpu
                continue
            gpu_works |= kind.on_gpu
            best, loser = (entrant, best) if _beats(entrant.choice.ms, best.choice.ms) else (best, entrant)
            if loser.choice.built and (folder := self._folder / loser.choice.built) not in before:
                shutil.rmtree(folder)
            del entrant, loser  # they hold GPU memory
        if failures and not gpu_works:
            best.choice.warning = f"{self._model.name} runs on the CPU: {'; '.join(failures)}"
        return best

    def _enter(self, kind: Kind, judge: Judge) -> Started:
        """In the fastest precision that passes."""
        model = self._model
        with starting(kind.name):
            backend = kind.load()
            precisions = backend.promising() if self._auto and not self._precision else backend.precisions()
        if self._precision and self._precision not in precisions:
            raise KemoError(f"engine {kind.name} cannot start: this computer has no fast {self._precision}")
        failure = KemoError(f"engine {kind.name} is passed over: another is faster on this computer")
        wanted = (self._precision,) if self._precision else precisions
        for precision in wanted:
            fitted_to = self._images if precision == "int8" else ""
            key = digest(_REVISION, model.batch, backend.version, kind.device(), fitted_to)
            built = self._folder / f"{kind.name}-{precision}-{key}"
            try:
                if not built.is_dir():
                    _log.info("%s: building for %s in %s, once", model.name, kind.name, precision)
                    with starting(kind.name), building(built) as draft:
                        backend.build(model, precision, draft)
                started = self._judged(Choice(engine=kind.name, precision=precision, built=built.name), judge)
                # Some CPUs only emulate a precision.
                if (
                    precision == wanted[-1]
                    or _beats(started.choice.ms, judge.reference.best_ms)
                    or kind.on_gpu
                ):
                    return started
                shutil.rmtree(built)
            except FileError:
                raise
            except KemoError as error:
                if precision != wanted[-1]:
                    _log.info("%s", error)
                # Its traceback would keep the engine in memory while the next is built.
                failure = KemoError(str(error))
                shutil.rmtree(built, ignore_errors=True)
        raise failure

    def _judged(self, choice: Choice, judge: Judge) -> Started:
        name, label = self._model.name, f"{choice.engine}:{choice.precision}"
        started = self._open(choice)
        with starting(choice.engine):
            trial = judge.try_out(started.runner, KINDS[choice.engine].on_gpu)
        try:
            choice.ms, choice.accuracy = trial.best_ms, judge.accept(trial, choice.precision)
        except InaccurateError as error:
            raise KemoError(f"engine {label} is not accurate enough for {name}: {error}") from error
        reference = f"{self._reference.name} {judge.reference.best_ms:.1f} ms"
        _log.info("%s: %s takes %.1f ms (%s); %s", name, label, choice.ms, reference, choice.accuracy)
        return started


def _beats(ms: float, best_ms: float) -> bool:
    return ms < best_ms - max(_MIN_GAIN * best_ms, _MIN_GAIN_MS)


def _read(record: Path) -> Choice | None:
    with suppress(OSError, ValidationError):
        choice = Choice.model_validate_json(record.read_bytes())
        return choice if choice.engine in KINDS else None
    return None


@contextmanager
def starting(engine: str) -> Iterator[None]:
    try:
        yield
    except KemoError:
        raise
    except Exception as error:  # the libraries' errors share no base class
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise KemoError(f"engine {engine} cannot start: {cause}") from error
