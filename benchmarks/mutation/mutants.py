"""Small changes to what a function decides. They are made in memory, never in a file."""

import ast
import gc
from collections import Counter
from copy import copy
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
BOUNDARIES = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
EFFECTS = ast.Expr, ast.AugAssign, ast.Delete, ast.Raise, ast.Break, ast.Continue
ALWAYS = True, False

reached = set()
"""Of (node, truth), filled by the probes."""


def probe(node, value=True):
    reached.add((node, bool(value)))
    return value


@dataclass(frozen=True)
class Mutant:
    module: "Module"
    function: str
    key: str
    """Has no line number, so that it outlives edits elsewhere."""
    node: ast.AST
    replacement: ast.AST
    differs_when: tuple[bool, ...]
    """A test can notice only if the node had one of these truth values."""

    def apply(self):
        def change(node, same):
            return self.replacement if node is self.node else same

        self.module.install(change, self.node.lineno)

    def is_reached_by(self, seen):
        return any((id(self.node), truth) in seen for truth in self.differs_when)


class Module:
    def __init__(self, name):
        self.name = name.rpartition(".")[2]
        self._globals = vars(import_module(name))
        self.path = Path(self._globals["__file__"])
        self._tree = ast.parse(self.path.read_bytes())
        self._functions = [
            each
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__globals__ is self._globals
        ]
        self.mutants = list(self._mutants())

    def add_probes(self):
        nodes = {mutant.node for mutant in self.mutants}

        def probed(node, same):
            if node not in nodes:
                return same
            call = ast.Call(ast.Name("_probe_", ast.Load()), [ast.Constant(id(node))], [])
            if isinstance(node, ast.stmt):
                return ast.If(call, [same], [])
            call.args.append(same)
            return call

        self._globals["_probe_"] = probe
        self.install(probed)

    def install(self, change=lambda node, same: same, line=None):
        """Swaps the code of the live functions, so that whoever imported one sees the change."""
        tree = _around(line, self._tree) if line else self._tree
        tree = ast.fix_missing_locations(_rebuilt(tree, change))
        codes = {_place(code): code for code in _codes(compile(tree, self.path, "exec"))}
        for function in self._functions:
            if "<" not in function.__qualname__:
                function.__code__ = codes.get(_place(function.__code__), function.__code__)
        self.clear_caches()

    def clear_caches(self):
        for value in self._globals.values():
            if hasattr(type(value), "cache_clear"):
                value.cache_clear()

    def _mutants(self):
        counts = Counter()
        for name, function in _functions(self._tree, self.name):
            for node, replacement, label, differs_when in _changes(function):
                key = f"{name}: {label}"
                counts[key] += 1
                key += f" #{counts[key]}" if counts[key] > 1 else ""
                if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
                    differs_when = ALWAYS
                yield Mutant(self, name, key, node, replacement, differs_when)


def _functions(scope, prefix):
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node, f"{prefix}.{node.name}")
        elif isinstance(node, FUNCTIONS):
            yield f"{prefix}.{node.name}", node


def _changes(function):
    """Gives a node, what takes its place, a label, and when that makes a difference."""
    conditions = set()
    for parent, node in (pair for each in function.body for pair in _walk(function, each)):
        if node is getattr(parent, "test", None) or node in getattr(parent, "ifs", ()):
            conditions.add(node)
            # Dropping each operand in turn is finer than forcing the whole.
            implied = isinstance(node.op, ast.And) if isinstance(node, ast.BoolOp) else None
            for truth in () if isinstance(node, ast.Constant) else ALWAYS:
                if truth is not implied and not (truth and isinstance(parent, ast.While)):
                    yield node, ast.Constant(truth), f"`{_text(node)}` is {truth}", (not truth,)
        elif isinstance(parent, ast.BoolOp):
            neutral = isinstance(parent.op, ast.And)
            label = f"drop {'and' if neutral else 'or'} `{_text(node)}`"
            if parent in conditions:
                conditions.add(node)
            if parent in conditions or node is not parent.values[-1]:
                yield node, ast.Constant(neutral), label, (not neutral,)
            else:
                rest = parent.values[:-1]
                yield parent, ast.BoolOp(parent.op, rest) if rest[1:] else rest[0], label, ALWAYS
        elif _is_not(node) and parent in conditions:
            pass
        elif _is_not(node) or (isinstance(node, ast.Compare) and parent not in conditions):
            for truth in ALWAYS:
                yield node, ast.Constant(truth), f"`{_text(node)}` is {truth}", (not truth,)
        if _is_not(parent) and parent in conditions:
            conditions.add(node)
        if isinstance(node, ast.Compare):
            for index, old in enumerate(node.ops):
                if new := BOUNDARIES.get(type(old)):
                    ops = [*node.ops[:index], new(), *node.ops[index + 1 :]]
                    moved = ast.Compare(node.left, ops, node.comparators)
                    yield node, moved, f"boundary to `{_text(moved)}`", ALWAYS
        elif isinstance(node, ast.Constant) and isinstance(node.value, int):
            new = not node.value if isinstance(node.value, bool) else node.value + 1
            if not isinstance(parent, ast.While | ast.MatchValue):
                label = f"{node.value} to {new} in `{_text(parent)}`"
                yield node, ast.Constant(new), label, ALWAYS
        elif _can_be_dropped(node, parent, function):
            # Unlike `pass`, this keeps the function's free variables.
            yield node, ast.If(ast.Constant(False), [node], []), f"drop `{_text(node)}`", ALWAYS


def _can_be_dropped(node, parent, function):
    if isinstance(parent, ast.If) and parent.body == [node] and not parent.orelse:
        return False  # The same as a false condition.
    if isinstance(node, ast.Assign):
        if isinstance(node.targets[0], ast.Name):  # Only a second value: else a sure NameError.
            return any(
                isinstance(each, ast.Name | ast.arg)
                and ast.unparse(each).partition(":")[0] == node.targets[0].id
                and each.lineno < node.lineno
                for each in ast.walk(function)
            )
        return function.name != "__init__"
    return isinstance(node, EFFECTS) and not isinstance(getattr(node, "value", 0), ast.Constant)


def _walk(parent, node):
    if not isinstance(node, ast.Assert | ast.boolop):
        yield parent, node
        for child in ast.iter_child_nodes(node):
            if child is not getattr(node, "annotation", None):
                yield from _walk(node, child)


def _is_not(node):
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)


def _text(node):
    text = ast.unparse(node).strip().partition("\n")[0]
    return text if len(text) <= 56 else text[:53] + "..."


def _around(line, scope):
    """`scope` with only the function that holds `line`, which is far quicker to compile."""
    part = copy(scope)
    part.body = [
        _around(line, node) if isinstance(node, ast.ClassDef) else node
        for node in scope.body
        if node.lineno <= line <= node.end_lineno or isinstance(node, ast.ImportFrom)
    ]
    return part


def _rebuilt(node, change):
    if isinstance(node, list):
        return [_rebuilt(each, change) for each in node]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _rebuilt(value, change) for name, value in ast.iter_fields(node)}
    return change(node, ast.copy_location(type(node)(**fields), node))


def _codes(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)


def _place(code):
    return code.co_filename, code.co_name, code.co_firstlineno
