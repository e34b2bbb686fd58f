"""The public names: their documentation, their types, and what importing them costs."""

import inspect
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import jedi
import pytest

import adfeat
import adfit
from tests.helpers import get_imported_modules

PUBLIC_OBJECTS = {
    f"{package.__name__}.{name}": getattr(package, name) for package in (adfeat, adfit) for name in package.__all__
}
PUBLIC_FUNCTIONS = {name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isfunction(value)}
PUBLIC_DATACLASSES = {name: value for name, value in PUBLIC_OBJECTS.items() if is_dataclass(value)}


def list_documented_names(docstring, section_pattern):
    section = re.search(rf"^(?:{section_pattern}):\n((?: .*\n?)+)", docstring, re.MULTILINE)[1]
    return re.findall(r"^    (\w+):", section, re.MULTILINE)


def test_each_command_is_a_public_function():
    commands = [f"adfeat.{name}" for name in adfeat.cli.commands.main.commands]
    commands += [f"adfit.{name}" for name in adfit.cli.commands.main.commands]
    commands.append("adfeat.decode_clip")  # the only function without a command
    assert sorted(PUBLIC_FUNCTIONS) == sorted(name.replace(".demo", ".make_demo") for name in commands)


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_a_function_documents_its_parameters_result_and_an_example(name):
    docstring = inspect.getdoc(PUBLIC_FUNCTIONS[name])
    signature = inspect.signature(PUBLIC_FUNCTIONS[name])
    assert list_documented_names(docstring, "Args") == list(signature.parameters)
    assert ("\nReturns:\n" in docstring) == (signature.return_annotation not in (None, "None"))
    assert f"{name}(" in docstring.partition("\nExample:\n")[2]


@pytest.mark.parametrize("name", PUBLIC_DATACLASSES)
def test_a_dataclass_documents_its_fields(name):
    dataclass_type = PUBLIC_DATACLASSES[name]
    expected = [field.name for field in fields(dataclass_type)]
    assert list_documented_names(inspect.getdoc(dataclass_type), "Args|Attributes") == expected


def test_an_editor_sees_every_public_name():
    """jedi is the static analyzer of IPython and of many editors. It does not run the lazy loader."""
    project = jedi.Project(Path(adfeat.__file__).parents[1])
    for name in PUBLIC_OBJECTS:
        definitions = jedi.Script(f"import adfeat, adfit\n{name}", project=project).infer()
        assert [definition.name for definition in definitions] == [name.partition(".")[2]]


def test_the_command_lines_start_without_heavy_imports():
    modules = get_imported_modules("import adfeat.cli.commands, adfit.cli.commands")
    assert not modules & {"numpy", "torch", "pandas", "av", "transformers", "fastapi"}
