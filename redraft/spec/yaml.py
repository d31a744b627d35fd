"""YAML 1.2 that keeps the source text of numbers and dates, and limits alias expansion."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from redraft import limits
from redraft.validation import KeyPath

_MAX_NODES = 100_000
_MAX_DEPTH = 100
_REMEDY = "Check the indentation (spaces, not tabs), and put quotes around text that holds ': ' or starts with {."


class _SourceNumber:
    """Converts to its source text, such as `1.10` or `007`, where the loop expects a string."""

    source: str

    def __str__(self) -> str:
        return self.source


class _Int(_SourceNumber, int): ...


class _Float(_SourceNumber, float): ...


class _Constructor(SafeConstructor):
    def construct_number(self, node: ScalarNode) -> _SourceNumber:
        is_int = str(node.tag).endswith("int")
        number = _Int(self.construct_yaml_int(node)) if is_int else _Float(self.construct_yaml_float(node))
        number.source = node.value
        return number


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_number)
_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.construct_number)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def parse_yaml(text: str) -> Any:
    """Raises ValueError, with the line where there is one."""
    yaml = _create_reader()
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _check_expansion(root)
        return yaml.constructor.construct_document(root)
    except MaxDepthExceededError:
        raise RecursionError from None
    except MarkedYAMLError as error:
        raise ValueError(f"line {error.problem_mark.line + 1}: {error.problem}. {_REMEDY}") from None
    except YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def find_line(text: str, path: KeyPath) -> int | None:
    """The line of the deepest part of `path` that the document has."""
    try:
        node, line = _create_reader().compose(text), None
    except YAMLError:
        return None
    for key in path:
        if isinstance(node, MappingNode):
            start, node = next((pair for pair in node.value if pair[0].value == key), (None, None))
        elif isinstance(node, SequenceNode) and isinstance(key, int):
            start = node = node.value[key]
        else:
            break
        line = start.start_mark.line + 1 if start else line
    return line


def _create_reader() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _Constructor, _MAX_DEPTH
    return yaml


def _check_expansion(root: Node) -> None:
    pending, nodes, chars = [root], 1, 0
    while pending:
        node = pending.pop()
        if isinstance(node, ScalarNode):
            chars += len(node.value)
        else:
            children = [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
            pending += children
            nodes += len(children)
        if nodes > _MAX_NODES or chars > limits.EXTERNAL.loop:
            raise ValueError(
                f"it expands to more than {_MAX_NODES:,} values or {limits.EXTERNAL.loop:,} characters. "
                "Remove the aliases that repeat each other."
            )
