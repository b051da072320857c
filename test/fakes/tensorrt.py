"""A strict stand-in for TensorRT's Python bindings, after NVIDIA's sources for 10.0, 10.16 and 11.1.

It has only what those share, apart from the flags that differ. It fails as they do, by returning None or
False and logging. Graphs really run, in their own types, on ONNX's reference evaluator.
"""

import enum
import importlib.machinery
import types
import weakref

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

Severity = enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")
TensorIOMode = enum.Enum("TensorIOMode", "NONE INPUT OUTPUT")
DataType = enum.Enum(
    "DataType",
    {name: getattr(TensorProto, name) for name in ("FLOAT", "FLOAT16", "INT32", "INT64", "BOOL", "UINT8")},
)


class Flag:
    """Like a pybind11 enumeration, it is no number until int() is called on it."""

    def __init__(self, value):
        self._value = value

    def __int__(self):
        return self._value


class Trampoline:
    initialised = False

    def __init__(self):
        self.initialised = True


class ILogger(Trampoline):
    Severity = Severity


class IProgressMonitor(Trampoline):
    pass


class Dims:
    """No tuple: a length and items only."""

    def __init__(self, sizes):
        self._sizes = sizes

    def __len__(self):
        return len(self._sizes)

    def __getitem__(self, index):
        return self._sizes[index]


def _sizes(value):
    return [dim.dim_value or -1 for dim in value.type.tensor_type.shape.dim]


def _parse(path):
    model = onnx.load(path)
    # In a strongly typed network nothing is cast unasked.
    model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    if not all(9 <= opset.version <= 20 for opset in model.opset_import if opset.domain == ""):
        raise ValueError("10.0 reads opsets 9 to 20")
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    bytes_in = {value.name for value in graph.input if value.type.tensor_type.elem_type == TensorProto.UINT8}
    for node in graph.node:
        if node.domain:
            raise ValueError(f"no importer is registered for {node.op_type}")
        if bytes_in & set(node.input) and node.op_type != "Cast":
            raise ValueError(f"UINT8 must be cast before {node.op_type}")
        if node.op_type in ("Conv", "BatchNormalization") and not set(node.input[1:]) <= constants:
            raise ValueError(f"the weights of {node.op_type} must be initializers")
    return model


def stand_in(version, gpu):
    """The module. `built` lists its graphs; `capturable` and `spoil`, which alters outputs, can be set."""
    trt = types.ModuleType("tensorrt")
    trt.__spec__ = importlib.machinery.ModuleSpec("tensorrt", None, origin=__file__)
    trt.__version__, trt.built, trt.capturable, trt.spoil = version, [], True, lambda array: array
    eleven, loggers = version.startswith("11"), []
    gone = {} if eleven else {"FP16": Flag(0), "INT8": Flag(1), "BF16": Flag(17)}
    trt.BuilderFlag = types.SimpleNamespace(TF32=Flag(6), **gone)
    trt.NetworkDefinitionCreationFlag = types.SimpleNamespace(STRONGLY_TYPED=Flag(0 if eleven else 1))

    def register(logger):
        assert isinstance(logger, ILogger)
        assert logger.initialised
        loggers.append(logger)
        assert logger is loggers[0], "TensorRT keeps its first logger"
        gpu.require_context()

    def fail(message):
        loggers[0].log(Severity.ERROR, message)

    def stamp():
        return f"{trt.__version__} {gpu.name}\n".encode()

    class Config:
        __slots__ = ("_flags", "progress_monitor")

        def __init__(self):
            self._flags, self.progress_monitor = {trt.BuilderFlag.TF32}, None

        def clear_flag(self, flag):
            assert flag in vars(trt.BuilderFlag).values()
            self._flags.discard(flag)

    class Builder:
        def __init__(self, logger):
            register(logger)

        def create_network(self, flags=0):
            assert type(flags) is int
            strong = eleven or flags & 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
            return types.SimpleNamespace(_strong=strong, _model=None, _parser=None)

        def create_builder_config(self):
            return Config()

        def build_serialized_network(self, network, config):
            assert network._strong, "a weakly typed network ignores the graph's precision"
            assert not config._flags, "TF32 would round FP32 products"
            assert network._parser(), "the parser owns the weights"
            if any(-1 in _sizes(value) for value in network._model.graph.input):
                return fail(
                    "Network has dynamic or shape inputs, but no optimization profile has been defined"
                )
            if monitor := config.progress_monitor:
                assert isinstance(monitor, IProgressMonitor)
                assert monitor.initialised
                monitor.phase_start("Building engine", None, 1)
                monitor.phase_start("Timing nodes", "Building engine", 2)
                try:
                    going = all(monitor.step_complete("Timing nodes", step) is True for step in range(2))
                except BaseException:  # noqa: BLE001 (the bindings print it and carry on)
                    going = False
                monitor.phase_finish("Timing nodes")
                monitor.phase_finish("Building engine")
                if not going:
                    return None
            trt.built.append(network._model)
            return memoryview(stamp() + network._model.SerializeToString())

    class OnnxParser:
        def __init__(self, network, logger):
            register(logger)
            self._network, self._errors, network._parser = network, [], weakref.ref(self)

        def parse_from_file(self, model):
            assert type(model) is str
            try:
                self._network._model = _parse(model)
            except (ValueError, onnx.shape_inference.InferenceError) as error:
                self._errors.append(str(error))
            return not self._errors

        @property
        def num_errors(self):
            return len(self._errors)

        def get_error(self, index):
            return types.SimpleNamespace(desc=lambda: self._errors[index])

    class Runtime:
        def __init__(self, logger):
            register(logger)

        def deserialize_cuda_engine(self, serialized_engine):
            plan = bytes(memoryview(serialized_engine))
            if not plan.startswith(stamp()):
                return fail("Serialization assertion failed: the plan is for another version or GPU")
            return CudaEngine(onnx.load_from_string(plan.removeprefix(stamp())))

    class CudaEngine:
        def __init__(self, model):
            self._model, self._inputs = model, [value.name for value in model.graph.input]
            # Nothing promises that inputs come first.
            self._values = {value.name: value for value in (*model.graph.output, *model.graph.input)}
            self.num_io_tensors = len(self._values)

        def get_tensor_name(self, index):
            return list(self._values)[index]

        def get_tensor_shape(self, name):
            return Dims(_sizes(self._values[name]))

        def get_tensor_dtype(self, name):
            return DataType(self._values[name].type.tensor_type.elem_type)

        def get_tensor_mode(self, name):
            return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT

        def create_execution_context(self):
            return fail("Cuda Runtime (out of memory)") if gpu.full else Context(self)

    class Context:
        def __init__(self, engine):
            self._engine, self._addresses, self._has_run = engine, {}, False
            self._evaluator = ReferenceEvaluator(engine._model)

        def set_tensor_address(self, name, memory):
            assert type(memory) is int
            assert memory % 256 == 0
            self._addresses[name] = memory
            return name in self._engine._values

        def execute_async_v3(self, stream_handle):
            gpu.require_context()
            stream = gpu.streams[stream_handle]  # so never the default stream
            if set(self._addresses) != set(self._engine._values):
                return bool(fail("an address is not set"))
            if stream.capture is not None and not (self._has_run and trt.capturable):
                stream.invalidated = True
                return bool(fail("operation not permitted when stream is capturing"))
            self._has_run, addresses, alive = True, dict(self._addresses), weakref.ref(self)
            stream.enqueue(lambda: alive()._execute(addresses))
            return True

        def _execute(self, addresses):
            engine = self._engine
            arrays = {
                name: np.ndarray(
                    _sizes(value), trt.nptype(engine.get_tensor_dtype(name)), gpu.memory[addresses[name]]
                )
                for name, value in engine._values.items()
            }
            with np.errstate(all="ignore"):
                results = self._evaluator.run(None, {name: arrays[name] for name in engine._inputs})
            for name, result in zip(self._evaluator.output_names, results, strict=True):
                arrays[name][...] = trt.spoil(result)

    trt.nptype = lambda trt_type: helper.tensor_dtype_to_np_dtype(trt_type.value).type
    for member in (ILogger, IProgressMonitor, TensorIOMode, DataType, Builder, OnnxParser, Runtime):
        setattr(trt, member.__name__, member)
    return trt
