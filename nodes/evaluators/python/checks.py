"""Find the checks in test code, and rewrite them so that each leaves evidence."""

import ast
import re

_CHECKING_CALL = re.compile(r"assert|raises|^warns$", re.IGNORECASE)
_BROAD = re.compile(r"\b(?:Exception|BaseException|AssertionError)\b")


def has_check(node: ast.AST) -> bool:
    return any(_compares(inner) or _guards(inner) for inner in ast.walk(node))


def watched(statement: ast.stmt) -> str:
    """Its source, with calls to the runner's `Checks`."""
    module = ast.parse(ast.unparse(statement))
    return ast.unparse(_Watcher().generic_visit(module))


class Mender(ast.NodeTransformer):
    """Mends the slips that would let anything pass."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Assert(node.value) if isinstance(node.value, ast.Compare) else node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        match node.test:
            case ast.Tuple([test, message]):
                return ast.Assert(test, message)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        names = set()
        for method in node.body:
            if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
                while method.name.startswith("test") and method.name in names:
                    method.name += "_again"
                names.add(method.name)
        return self.generic_visit(node)


class _Watcher(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        if isinstance(node, ast.Assert):
            return _explained(node)
        is_check = _compares(node) or _guards(node)
        if isinstance(node, ast.Try) and any(_compares(x) for y in node.body for x in ast.walk(y)):
            for handler in filter(_swallows, node.handlers):
                handler.body.insert(0, ast.Expr(_call("caught")))
        if isinstance(node, ast.With) and "aises(AssertionError" in ast.unparse(node.items[0]):
            node.items.append(ast.withitem(_call("expecting_failure")))
        node = self.generic_visit(node)
        return [ast.Expr(_call("reached")), node] if is_check else node


def _explained(node: ast.Assert) -> ast.AST:
    match node.test:
        case ast.Compare(left, [ast.Eq()], [right]):
            if isinstance(right, ast.Call) and not isinstance(left, ast.Call):
                left, right = right, left
            return ast.Expr(_call("equal", ast.Constant(ast.unparse(left)), left, right))
    message = node.msg or ast.Constant(f"{ast.unparse(node.test)} is not true")
    return ast.If(_call("untrue", node.test), [ast.Expr(_call("fail", message))], [])


def _call(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("__checks__"), method), list(arguments), [])


def _compares(node: ast.AST) -> bool:
    """An assert, or a call such as `self.assertEqual` or `pytest.raises`."""
    parts: list[ast.AST]
    match node:
        case ast.Assert():
            return not _fails(node)
        case ast.Expr() | ast.Assign() | ast.Return():
            parts = [node]
        case ast.With(items) | ast.AsyncWith(items):
            parts = list(items)
        case _:
            return False
    return any(_CHECKING_CALL.search(_called(x)) for part in parts for x in ast.walk(part))


def _guards(node: ast.AST) -> bool:
    """As in `if wrong: raise`, where right code never reaches the failure."""
    return isinstance(node, ast.If | ast.Try | ast.Match) and any(map(_fails, ast.walk(node)))


def _fails(node: ast.AST) -> bool:
    match node:
        case ast.Assert(ast.Constant(value)):
            return not value
    return isinstance(node, ast.Raise) or _called(node) == "fail"


def _swallows(handler: ast.ExceptHandler) -> bool:
    broad = not handler.type or _BROAD.search(ast.unparse(handler.type))
    return bool(broad) and not any(_compares(x) or _fails(x) for x in ast.walk(handler))


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""
