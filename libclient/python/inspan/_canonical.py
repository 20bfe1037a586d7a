"""Pickles for named maps, which are equal from run to run if code and values are.

Ordinary ones are not: they hold the order of sets, which equal strings are one object, the places
of code in its file, and random ids of classes. And they name a user's module, whatever is in it.
"""

import ast
import hashlib
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import cloudpickle

from ._pickling import CLASS_IDS, CLASSES, PROTOCOL, Pickled, for_worker, resolved


class Identities:
    """What the pickles of one map know of the user's classes and modules."""

    def __init__(self) -> None:
        folders = [
            sysconfig.get_path("stdlib"),
            *site.getsitepackages(),
            site.getusersitepackages(),
        ]
        self._installed = [Path(folder).resolve() for folder in folders]
        self._installed.append(Path(__file__).resolve().parent)
        self._classes: dict[str, list[object]] = {}
        self._sources: dict[str, Path | None] = {}
        self._digests: dict[str, str] = {}

    def name_class(self, kind: type | TypeVar) -> None:
        """Stored results find their class by this id in a later run."""
        name = f"{kind.__module__}.{kind.__name__}"
        namesakes = self._classes.setdefault(name, [])
        if kind not in namesakes:
            namesakes.append(kind)
        class_id = f"{name}#{namesakes.index(kind)}"
        if (former := CLASSES.get(class_id)) not in (None, kind):
            CLASS_IDS.pop(former, None)
        CLASS_IDS[kind], CLASSES[class_id] = class_id, kind

    def _source(self, name: str) -> Path | None:
        """The file of a module that is the user's own."""
        if name not in self._sources:
            path = Path(getattr(sys.modules.get(name), "__file__", None) or "").resolve()
            own = path.is_file() and not any(map(path.is_relative_to, self._installed))
            self._sources[name] = path if own and name != "__main__" else None
        return self._sources[name]

    def _reach(self, name: str, trees: dict[str, str]) -> None:
        if name in trees:
            return
        if (path := self._source(name)) and path.suffix == ".py":
            tree = ast.parse(path.read_bytes())
            trees[name] = ast.dump(tree)
            for imported in _imports(tree, sys.modules[name]):
                self._reach(imported, trees)
        elif path:  # compiled
            trees[name] = hashlib.sha256(path.read_bytes()).hexdigest()
        if package := name.rpartition(".")[0]:
            self._reach(package, trees)

    def digest(self, name: str) -> str:
        """Of the code of a user's module, and of those that it imports; else empty."""
        if name not in self._digests:
            trees: dict[str, str] = {}
            self._reach(name, trees)
            text = repr(sorted(trees.items())).encode()
            self._digests[name] = hashlib.sha256(text).hexdigest()[:32] if trees else ""
        return self._digests[name]


def _imports(tree: ast.Module, module: ModuleType) -> Iterator[str]:
    """The modules that it may have imported when it was loaded."""
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = (
                (module.__package__ or "").rsplit(".", node.level - 1)[0] if node.level else ""
            )
            base = ".".join(filter(None, (package, node.module)))
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            waiting += ast.iter_child_nodes(node)


class _Pickler(pickle._Pickler):
    """The one written in Python, whose every step can be changed."""

    def __init__(self, sink: Any, identities: Identities, loadable: bool) -> None:
        super().__init__(sink, PROTOCOL)
        self._identities = identities
        self._loadable = loadable
        self._cloud = cloudpickle.CloudPickler(io.BytesIO(), PROTOCOL)
        self.dispatch_table = self._cloud.dispatch_table
        self._texts: dict[tuple[type, str | bytes], str | bytes] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Future):
            return resolved(value)
        if type(value) in (set, frozenset):
            return type(value), (sorted(value, key=lambda item: digest(item, self._identities)),)
        if isinstance(value, TypeVar):
            self._identities.name_class(value)
        reduced = self._cloud.reducer_override(value)
        if isinstance(value, type) and value in CLASS_IDS and reduced is not NotImplemented:
            self._identities.name_class(value)
            reduced = self._cloud.reducer_override(value)
            for caches in ("__slotnames__", "__firstlineno__"):
                reduced[2][0].pop(caches, None)
        elif isinstance(value, FunctionType) and reduced is not NotImplemented:
            reduced[1][1].pop("__file__", None)  # its state has it too, if the code uses it
        return for_worker(value, reduced)

    def memoize(self, value: Any) -> None:
        if type(value) is not tuple:
            super().memoize(value)  # type: ignore[misc]

    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        if type(value) in (str, bytes):
            value = self._texts.setdefault((type(value), value), value)
        elif type(value) is CodeType:
            lines = value.co_linetable if self._loadable else b""
            value = value.replace(co_filename="<argument>", co_firstlineno=1, co_linetable=lines)
        super().save(value)  # type: ignore[misc]
        if isinstance(value, ModuleType):
            self._note_module(value.__name__)

    def save_global(self, value: Any, name: str | None = None) -> None:
        super().save_global(value, name)  # type: ignore[misc]
        self._note_module(getattr(value, "__module__", None) or "")

    # The base's table names its own method, whatever overrides it.
    dispatch = pickle._Pickler.dispatch | {FunctionType: save_global}  # type: ignore[assignment]

    def _note_module(self, name: str) -> None:
        if code := self._identities.digest(name):
            self.save(code)
            self.write(pickle.POP)  # type: ignore[attr-defined]


def pickled(value: object, identities: Identities) -> Pickled:
    sink = io.BytesIO()
    _Pickler(sink, identities, loadable=True).dump(value)
    return [sink.getbuffer()], []


def digest(value: object, identities: Identities) -> str:
    hashed = hashlib.sha256()
    _Pickler(SimpleNamespace(write=hashed.update), identities, loadable=False).dump(value)
    return hashed.hexdigest()[:32]
