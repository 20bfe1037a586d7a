"""Runs the body of a function as a script of its own, with the installed Python package.

    @script
    def test_example():
        with inspan.Executor() as pool:
            assert pool.submit(abs, -1).result() == 1

The script gets the imports of the test's module, also those under TYPE_CHECKING, and `hold`.
"""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .cluster import machine
from .process import Process
from .sandbox import Sandbox, Word

Body = Callable[[], object]

PRELUDE = """
def until(condition):
    import time
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)

def hold(name):
    import pathlib
    pathlib.Path(f"{name}.in").touch()
    until(pathlib.Path(f"{name}.go").exists)
    return name

def raises(kind, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind as error:
        return error
    raise AssertionError(f"no {kind}")
"""


def until(condition: Callable[[], object]) -> None:
    """In a script: waits for it, with a deadline."""
    raise NotImplementedError


def hold(name: str) -> str:
    """In a script: makes NAME.in, waits for NAME.go, and returns the name."""
    raise NotImplementedError


def raises(kind: type[BaseException], function: Any, *args: Any, **kwargs: Any) -> Any:
    """In a script: the exception of that kind, which the call must raise."""
    raise NotImplementedError


def source_of(body: Body) -> str:
    module = ast.parse(Path(inspect.getfile(body)).read_text())
    guarded = [line for node in module.body if isinstance(node, ast.If) for line in node.body]
    imports = [
        node for node in module.body + guarded if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    (function,) = ast.parse(textwrap.dedent(inspect.getsource(body))).body
    assert isinstance(function, ast.FunctionDef)
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    wanted = [
        node
        for node in imports
        if not (getattr(node, "module", None) or "").startswith(("support", "test_"))
        and any((name.asname or name.name.partition(".")[0]) in used for name in node.names)
    ]
    return "\n".join([*map(ast.unparse, wanted), PRELUDE, *map(ast.unparse, function.body), ""])


class Python:
    """This interpreter, in a sandbox whose clusters have two cores."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        (package,) = sandbox.tree.prefix.glob("**/inspan/__init__.py")
        sandbox.env |= machine(cores=2) | {"PYTHONPATH": str(package.parents[1])}

    def spawn(self, body: Body, *words: Word, **spawn: Any) -> Process:
        path = self.sandbox.work / "script.py"
        path.write_text(source_of(body))
        return self.sandbox.spawn(sys.executable, path, *words, **spawn)

    def run(self, body: Body, *words: Word, status: int = 0, **spawn: Any) -> Process:
        return self.spawn(body, *words, **spawn).wait(status)


def script(body: Body) -> Callable[[Sandbox], None]:
    """A test that passes if the script succeeds and prints no traceback."""

    def test(sandbox: Sandbox) -> None:
        process = Python(sandbox).run(body)
        assert "Traceback" not in process.stderr, process

    return test
