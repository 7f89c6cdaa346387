"""Each layer imports only from those before it, as docs/development.md lists them."""

import ast
import graphlib
from pathlib import Path

import pytest

import sepspline

ROOT = Path(sepspline.__file__).parent
LAYERS = [
    "atomic",
    "kernels",
    "execution",
    "basis",
    "losses",
    "features.reading",
    "features.feature",
    "features.planning",
    "features.encoding",
    "features.training",
    "function",
    "solvers",
    "search",
    "uncertainty",
    "estimators",
    "suggestions",
    "persistence",
    "onnx_export",
    "exports",
    "plot",
    "cli",
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
    if path.parent != ROOT or not path.name.startswith("__")
}


def nodes_of(module):
    return ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8")))


def imports_of(module):
    """(module, name) for each import from the package, those inside functions too."""
    for node in nodes_of(module):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sepspline."):
            source = node.module.removeprefix("sepspline.")
            for alias in node.names:
                whole = f"{source}.{alias.name}"
                yield whole if whole in FILES else source, alias.name


def layer_of(module):
    module = "features.feature" if module == "features" else module
    (layer,) = [at for at, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")]
    return layer


def test_no_layer_imports_a_later_one():
    pairs = [(module, source) for module in FILES for source, _ in imports_of(module)]
    assert len(pairs) > 500
    assert [pair for pair in pairs if layer_of(pair[1]) > layer_of(pair[0])] == []


def test_no_modules_import_each_other():
    graph = {module: {source for source, _ in imports_of(module)} for module in FILES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(FILES)


@pytest.mark.parametrize("package", ["persistence", "onnx_export", "exports"])
def test_files_and_exports_use_only_what_packages_offer(package):
    for module in (module for module in FILES if module.startswith(package)):
        for source, name in imports_of(module):
            source = source.removesuffix(f".{name}")
            offered = FILES[source].name == "__init__.py" or "." not in source
            assert offered or source.startswith(package) or name == "Array", (module, source)
        for node in nodes_of(module):
            if isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[1]:
                assert ast.unparse(node.value) in ("self", "parent"), (module, ast.unparse(node))
