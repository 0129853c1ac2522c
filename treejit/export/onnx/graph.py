"""An ONNX graph under construction."""

from typing import Any

import numpy as np

from treejit.data.messages import import_extra, quote

ML_DOMAIN = "ai.onnx.ml"


class Graph:
    """A list of operators, whose results' names never clash with the names of the columns."""

    def __init__(self, input_names: list[str]) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._taken_names = set(input_names)
        self._operators: list[Any] = []

    def tensor(self, values: Any, dtype: Any = None) -> Any:
        """Return values as a tensor, for an operator's attribute."""
        return self._onnx.numpy_helper.from_array(np.asarray(values, dtype))

    def port(self, name: str, dtype: Any, shape: list[Any], note: str = "") -> Any:
        """Return the description of one of the graph's inputs or outputs."""
        return self._onnx.helper.make_tensor_value_info(name, self._type_code(dtype), shape, note)

    def add(
        self, operator: str, *inputs: Any, name: str = "", n_results: int = 1, **attributes: Any
    ) -> str:
        """Add an operator, and return its first result's name. Inputs are names or constants."""
        input_names = [self._name_of(given) for given in inputs]
        if name in self._taken_names:
            raise ValueError(
                f"ONNX needs the name {quote(name)} for an output, but a column or another output "
                "has it. Rename the column or the target, and refit."
            )
        stem = f"{operator}{len(self._operators)}"
        names = [self._new_name(name or stem)]
        names += [self._new_name(stem) for _ in range(n_results - 1)]
        node = self._onnx.helper.make_node(operator, input_names, names, **attributes)
        self._operators.append(node)
        return names[0]

    def cast(self, name: str, dtype: Any) -> str:
        """Add a conversion to another type, and return its result's name."""
        return self.add("Cast", name, to=self._type_code(dtype))

    def finish(self, inputs: list[Any], outputs: list[Any]) -> Any:
        """Return the ONNX model, given the ports of its inputs and outputs."""
        helper = self._onnx.helper
        graph = helper.make_graph(self._operators, "treejit", inputs, outputs)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=10, producer_name="treejit"
        )

    def _new_name(self, name: str) -> str:
        while name in self._taken_names:
            name += "_"
        self._taken_names.add(name)
        return name

    def _name_of(self, given: Any) -> str:
        if type(given) is str:
            return given
        return self.add("Constant", value=self.tensor(given))

    def _type_code(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
