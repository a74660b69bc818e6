"""Keeps Jinja2 from writing a null as the text None.

Nulls stay None for tests, comparisons and `tojson`. Wherever a value is about to become text, the
compiler adds a guard, which swaps each null in it for an object that fails if it is used.
"""

from collections.abc import Iterator, Set, ValuesView
from typing import Any, NoReturn

from jinja2 import StrictUndefined, Undefined, nodes, pass_context
from jinja2.compiler import CodeGenerator, Frame
from jinja2.visitor import NodeTransformer

from hostundo.undo.model import HostundoError

LOOKUPS = (nodes.Name, nodes.Getattr, nodes.Getitem)

# These filters pick, count or reorder values, or have a form of their own for a null.
_TAKE_NULLS = {
    *("attr", "batch", "count", "d", "default", "dictsort", "first", "groupby", "items", "last"),
    *("length", "list", "max", "min", "random", "reject", "rejectattr", "reverse", "select"),
    *("selectattr", "slice", "sort", "tojson", "unique"),
}
_TAKE_A_FALLBACK = ("int", "float")
_WRITE_ARGUMENTS = {"format": None, "format_map": None, "join": 1, "replace": 2}  # how many
_COLLECTIONS = (list, tuple, Set, ValuesView)
_SCALARS = (str, int, bool, float)


def null_error(what: str, fix: str = "give it a value, or a fallback with `| default(...)`") -> Any:
    return HostundoError(what, code="bad-template", fix=fix)


class _Null(StrictUndefined):
    __slots__ = ()

    def __init__(self, what: str) -> None:
        super().__init__(hint=what, exc=null_error)  # type: ignore[arg-type]

    def __repr__(self, *_: object) -> NoReturn:
        self._fail_with_undefined_error()

    __format__ = __index__ = __abs__ = __round__ = __repr__


def _has_null(value: Any) -> bool:
    if type(value) in _SCALARS:
        return False
    if isinstance(value, dict):
        return None in value or any(map(_has_null, value.values()))
    return value is None or (isinstance(value, _COLLECTIONS) and any(map(_has_null, value)))


def _swap(value: Any, null: _Null) -> Any:
    if isinstance(value, dict):  # a null key fails here, as it is hashed
        return {_swap(key, null): _swap(inner, null) for key, inner in value.items()}
    if isinstance(value, _COLLECTIONS):
        items = [_swap(inner, null) for inner in value]
        return tuple(items) if isinstance(value, tuple) else items
    return null if value is None else value


def guarded(value: Any, name: str) -> Any:
    if value is None:
        raise null_error(f"{name} is null")
    if isinstance(value, Iterator):
        value = list(value)
    return _swap(value, _Null(f"{name} holds a null")) if _has_null(value) else value


# Taking the context also keeps Jinja2 from computing what is guarded while it compiles.
@pass_context
def _guard_text(_: object, value: Any, name: str) -> Any:
    return value if type(value) in _SCALARS else guarded(value, name)


@pass_context
def _guard_operand(_: object, value: Any, name: str) -> Any:
    return guarded(value, name) if value is None else value


@pass_context
def _guard_items(_: object, value: Any, name: str) -> Any:
    """Python's str.join would refuse a null without saying where it came from."""
    items = guarded(value, name)
    for item in items if isinstance(items, list | tuple) else ():
        if isinstance(item, _Null):
            str(item)
    return items


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    missing = value is None or isinstance(value, Undefined)
    return default_value if missing or (boolean and not value) else value


FILTERS = {
    **{guard.__name__: guard for guard in (_guard_text, _guard_operand, _guard_items)},
    **dict.fromkeys(("d", "default"), _default),
}


def name_of(node: nodes.Node) -> str:
    """The variables that an expression reads. Its text is left out, which may be a secret."""
    if isinstance(node, nodes.Name):
        return node.name
    if isinstance(node, nodes.Getattr):
        return f"{name_of(node.node)}.{node.attr}"
    if isinstance(node, nodes.Getitem):
        return f"{name_of(node.node)}[{_literal(node.arg)}]"
    if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr):
        is_get = node.node.attr == "get" and node.args
        return f"{name_of(node.node)}({_literal(node.args[0]) if is_get else ''})"
    if isinstance(node, nodes.Filter) and node.node:
        picked = [_literal(pair.value) for pair in node.kwargs if pair.key == "attribute"]
        step = "" if node.name.startswith("_guard") else f" | {node.name}"
        return name_of(node.node) + step + "".join(f"(attribute={name})" for name in picked)
    names = dict.fromkeys(map(name_of, node.iter_child_nodes()))
    return " or ".join([name for name in names if name != "a value"][:3]) or "a value"


def _literal(node: nodes.Node) -> str:
    return repr(node.value) if isinstance(node, nodes.Const) else name_of(node)


def _guard(node: Any, guard: Any = _guard_text) -> Any:
    if isinstance(node, nodes.TemplateData | nodes.Concat):
        return node
    if isinstance(node, nodes.Const) and node.value is not None:
        return node
    # The parts are guarded one by one, so that the error names the right one.
    if isinstance(node, nodes.List | nodes.Tuple) and guard is not _guard_operand:
        node.items = [_guard(item) for item in node.items]
        return node
    name = nodes.Const(name_of(node))
    return nodes.Filter(node, guard.__name__, [name], [], None, None, lineno=node.lineno)


def _guard_arguments(call: nodes.Filter | nodes.Call, name: str, start: int = 0) -> None:
    if name not in _WRITE_ARGUMENTS:
        return
    count = _WRITE_ARGUMENTS[name]
    written = slice(start, count and start + count)
    guard = _guard_items if isinstance(call, nodes.Call) and name == "join" else _guard_text
    call.args[written] = [_guard(argument, guard) for argument in call.args[written]]
    for pair in call.kwargs:
        if count is None or pair.key in ("d", "old", "new"):
            pair.value = _guard(pair.value)
    call.dyn_args = call.dyn_args and _guard(call.dyn_args)
    call.dyn_kwargs = call.dyn_kwargs and _guard(call.dyn_kwargs)


class _Guards(NodeTransformer):
    def visit_Output(self, node: nodes.Output | nodes.Concat) -> nodes.Node:
        node.nodes = [_guard(self.visit(child)) for child in node.nodes]
        # Jinja2 searches the whole tree for statements three times. None can be in here.
        node.find_all = lambda _: iter(())  # type: ignore[method-assign,assignment]
        return node

    visit_Concat = visit_Output

    def visit_Mod(self, node: nodes.Mod) -> nodes.Node:
        node.left = _guard(self.visit(node.left), _guard_operand)
        node.right = _guard(self.visit(node.right))
        return node

    def visit_Add(self, node: nodes.Add) -> nodes.Node:
        node.left = _guard(self.visit(node.left), _guard_operand)
        node.right = _guard(self.visit(node.right), _guard_operand)
        return node

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _guard(node.iter, _guard_operand)
        return node

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(method := node.node, nodes.Getattr):
            method.node = _guard(method.node, _guard_operand)
            _guard_arguments(node, method.attr)
        return node

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        self.generic_visit(node)
        name, start = node.name, 0
        if name == "map":  # it picks an attribute, or applies the filter that it is given
            name, start = getattr(node.args[0], "value", "") if node.args else "attr", 1
        has_fallback = node.args[start:] or any(pair.key == "default" for pair in node.kwargs)
        if name in _TAKE_NULLS or (name in _TAKE_A_FALLBACK and has_fallback):
            return node
        _guard_arguments(node, name, start)
        if node.node:  # a {% filter %} block has none
            node.node = _guard(_joined(node) if node.name == "join" else node.node)
        return node


def _joined(join: nodes.Filter) -> Any:
    """Moves a join's `attribute` into a map before it, whose result can be guarded."""
    picks = [pair.value for pair in join.kwargs if pair.key == "attribute"] or join.args[1:]
    if not picks:
        return join.node
    join.args[1:], join.kwargs = [], [pair for pair in join.kwargs if pair.key != "attribute"]
    attribute = nodes.Keyword("attribute", picks[0])
    return nodes.Filter(join.node, "map", [], [attribute], None, None, lineno=join.lineno)


class GuardingCompiler(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        super().visit_Template(_Guards().visit(node), frame)
