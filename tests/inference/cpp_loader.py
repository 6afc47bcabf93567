"""Run a SavedModel through TF_LoadSessionFromSavedModel, the C++ loader that TF Serving uses.

    python cpp_loader.py MODEL inputs.npz TENSOR...

The keys of the .npz are input tensor names. It prints each output as JSON, and imports no TensorFlow.
"""

import ctypes
import importlib.util
import json
import sys
from ctypes import Structure, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

DTYPES = {1: np.float32, 4: np.uint8, 9: np.int64}
STRING = 7
STRING_BYTES = 24
TENSORFLOW_DIRECTORY = Path(importlib.util.find_spec("tensorflow").origin).parent
ctypes.CDLL(TENSORFLOW_DIRECTORY / "libtensorflow_framework.so.2", ctypes.RTLD_GLOBAL)
LIBRARY = ctypes.CDLL(TENSORFLOW_DIRECTORY / "libtensorflow_cc.so.2", ctypes.RTLD_GLOBAL)


class Output(Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def call_c_function(name, *arguments, result=c_void_p):
    function = getattr(LIBRARY, name)
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value


def to_tensor(array):
    kind = next(number for number, dtype in DTYPES.items() if dtype == array.dtype)
    tensor = call_c_function(
        "TF_AllocateTensor", kind, (c_int64 * array.ndim)(*array.shape), array.ndim, c_size_t(array.nbytes)
    )
    ctypes.memmove(call_c_function("TF_TensorData", tensor), array.tobytes(), array.nbytes)
    return tensor


def to_list(tensor):
    shape = [
        call_c_function("TF_Dim", tensor, axis, result=c_int64)
        for axis in range(call_c_function("TF_NumDims", tensor, result=c_int))
    ]
    kind = call_c_function("TF_TensorType", tensor, result=c_int)
    data = call_c_function("TF_TensorData", tensor)
    if kind != STRING:
        return (
            np.frombuffer(
                ctypes.string_at(data, call_c_function("TF_TensorByteSize", tensor, result=c_size_t)), DTYPES[kind]
            )
            .reshape(shape)
            .tolist()
        )
    strings = [c_void_p(data.value + STRING_BYTES * row) for row in range(shape[0])]
    return [
        ctypes.string_at(
            call_c_function("TF_StringGetDataPointer", address),
            call_c_function("TF_StringGetSize", address, result=c_size_t),
        ).hex()
        for address in strings
    ]


def main(model, inputs_file, *fetches):
    status = call_c_function("TF_NewStatus")
    graph = call_c_function("TF_NewGraph")
    inputs = dict(np.load(inputs_file))

    def check():
        assert call_c_function("TF_GetCode", status, result=c_int) == 0, call_c_function(
            "TF_Message", status, result=c_char_p
        )

    def outputs(names):
        pairs = (name.encode().split(b":") for name in names)
        return (Output * len(names))(
            *(Output(call_c_function("TF_GraphOperationByName", graph, op), int(index)) for op, index in pairs)
        )

    session = call_c_function(
        "TF_LoadSessionFromSavedModel",
        call_c_function("TF_NewSessionOptions"),
        None,
        model.encode(),
        byref(c_char_p(b"serve")),
        1,
        graph,
        None,
        status,
    )
    check()
    values = (c_void_p * len(inputs))(*map(to_tensor, inputs.values()))
    results = (c_void_p * len(fetches))()
    call_c_function(
        "TF_SessionRun",
        session,
        None,
        outputs(inputs),
        values,
        len(inputs),
        outputs(fetches),
        results,
        len(fetches),
        None,
        0,
        None,
        status,
        result=None,
    )
    check()
    assert not {"tensorflow", "keras", "ssgan_tf"} & sys.modules.keys()
    print(json.dumps([to_list(c_void_p(result)) for result in results]))


if __name__ == "__main__":
    main(*sys.argv[1:])
