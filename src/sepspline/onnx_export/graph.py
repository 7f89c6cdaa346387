"""A small builder of ONNX graphs."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from sepspline.kernels.layout import Array

DOUBLE, INT64 = TensorProto.DOUBLE, TensorProto.INT64


class GraphBuilder:
    """Calling it adds a node. A string argument names a tensor; any other becomes a constant."""

    def __init__(self, reserved: Collection[str], parent: GraphBuilder | None = None) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        fresh = (name for number in count() if (name := f"t{number}") not in reserved)
        self._names: Iterator[str] = parent._names if parent else fresh

    def new_name(self) -> str:
        return next(self._names)

    def body(self) -> GraphBuilder:
        """A graph to nest in this one."""
        return GraphBuilder((), self)

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "i":
            array = array.astype(np.int64)
        self._constants.append(numpy_helper.from_array(array, self.new_name()))
        return self._constants[-1].name

    def __call__(self, operator: str, *inputs: Any, to_name: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = to_name or self.new_name()
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def search(self, starts: Array, first: Any, last: Any, values: str) -> str:
        """For each value, the last index from `first` to `last` whose start it reaches.

        It is `first` where there is none. ONNX has no sorted search, so this is bisection unrolled.
        """
        index = self("Expand", first, self("Shape", values))
        if not np.any(last - first):  # runtimes warn of constants that nothing uses
            return index
        table, end = self.constant(starts), self.constant(last)
        for power in reversed(range(int(np.max(last - first)).bit_length())):
            ahead = self("Min", self("Add", index, 2**power), end)
            reached = self("LessOrEqual", self("Gather", table, ahead), values)
            index = self("Max", index, self("Mul", ahead, self("Cast", reached, to=INT64)))
        return index

    def finish(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> GraphProto:
        """Each input and output is a name, a type and a shape."""
        described = [[helper.make_tensor_value_info(*x) for x in end] for end in (inputs, outputs)]
        return helper.make_graph(self._nodes, name, described[0], described[1], self._constants)
