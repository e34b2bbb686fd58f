"""Only adfeat.encoders.backends, which has fallbacks, may use torch's private API."""

import ast
from pathlib import Path

import pytest

import adfeat
import adfit
from adfeat.encoders import backends


def find_private_torch_names(source):
    """Return the qualified names in `source` that are under torch.ops or have a private component.

    Import aliases and `getattr` with a literal name are resolved. Attributes of instances, such as tensors, are not.
    """
    nodes = list(ast.walk(ast.parse(source)))
    imported_names = set()
    bindings = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                imported_names.add(prefix + alias.name)
                bindings[alias.asname or alias.name] = prefix + alias.name
    referenced_names = {resolve_name(node, bindings) for node in nodes}
    return sorted(filter(is_private_torch_name, imported_names | referenced_names))


def resolve_name(node, bindings):
    """Return the qualified name of an expression. A component that is not a name is empty."""
    match node:
        case ast.Name(id=name):
            return bindings.get(name, name)
        case ast.Attribute(value=parent, attr=attribute):
            return f"{resolve_name(parent, bindings)}.{attribute}"
        case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[parent, ast.Constant(value=attribute), *_]):
            return f"{resolve_name(parent, bindings)}.{attribute}"
    return ""


def is_private_torch_name(qualified_name):
    package, *components = qualified_name.split(".")
    has_private_component = any(name.startswith("_") and not name.endswith("__") for name in components)
    return package == "torch" and (components[:1] == ["ops"] or has_private_component)


@pytest.mark.parametrize("package", [adfeat, adfit], ids=["adfeat", "adfit"])
def test_no_module_outside_backends_uses_the_private_api(package):
    backends_directory = Path(backends.__file__).parent
    paths = [path for path in Path(package.__file__).parent.rglob("*.py") if backends_directory not in path.parents]
    assert paths
    private_names = {str(path): find_private_torch_names(path.read_bytes()) for path in paths}
    assert {path: names for path, names in private_names.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "expected_names"),
    [
        ("import torch; operators = torch.ops", ["torch.ops"]),
        ("import torch; torch._foreach_add_(tensors, 1)", ["torch._foreach_add_"]),
        ("import torch.nn.functional as F; F._pad(tensor)", ["torch.nn.functional._pad"]),
        ("import torch._dynamo", ["torch._dynamo"]),
        ("from torch import ops as operators", ["torch.ops"]),
        ("from torch._inductor import config", ["torch._inductor.config"]),
        ("from torch import nn; nn._reduction", ["torch.nn._reduction"]),
        ("import torch; getattr(torch.cpu, '_is_vnni_supported', None)", ["torch.cpu._is_vnni_supported"]),
        ("import torch; torch.__version__; torch.relu_(self._weight)", []),
    ],
)
def test_each_form_of_private_access_is_detected(source, expected_names):
    assert find_private_torch_names(source) == expected_names
