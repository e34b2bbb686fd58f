from dataclasses import dataclass

import pytest

from adfeat.schema import (
    FileFormat,
    NewerFormatError,
    Schema,
    define_list,
    define_mapping,
    define_optional,
    define_record,
)


@dataclass
class Item:
    name: str
    number: int


HEXADECIMAL_SCHEMA = Schema(dump=hex, load=lambda stored: int(stored, 16))
ITEM_SCHEMA = define_record(Item, {"label": "name", "hex": ("number", HEXADECIMAL_SCHEMA)})


def record_migration(document):
    """A migration that appends the version that it receives to the document's history."""
    return {"history": [*document["history"], document["format_version"]]}


@pytest.mark.parametrize(("stored_version", "expected_history"), [(1, [1, 2, 3]), (3, [3]), (4, [])])
def test_migrations_run_from_the_stored_version_to_the_current_version(stored_version, expected_history):
    file_format = FileFormat(version=4, migrations=dict.fromkeys([1, 2, 3], record_migration))
    upgraded = file_format.upgrade_document({"format_version": stored_version, "history": []})
    assert upgraded == {"format_version": 4, "history": expected_history}


def test_migrations_run_in_version_order_regardless_of_registration_order():
    migrations = {
        2: lambda document: {"value": document["value"] * 10},
        1: lambda document: {"value": document["value"] + 1},
    }
    upgraded = FileFormat(3, migrations).upgrade_document({"format_version": 1, "value": 1})
    assert upgraded == {"format_version": 3, "value": 20}


def test_newer_version_is_rejected():
    with pytest.raises(NewerFormatError, match="format version 3, from a newer adeffect"):
        FileFormat(version=2).upgrade_document({"format_version": 3})


def test_version_without_a_migration_raises_key_error():
    with pytest.raises(KeyError):
        FileFormat(version=2).upgrade_document({"format_version": 1})


@pytest.mark.parametrize(
    ("schema", "value", "stored"),
    [
        pytest.param(ITEM_SCHEMA, Item("a", 255), {"label": "a", "hex": "0xff"}, id="record"),
        pytest.param(define_list(HEXADECIMAL_SCHEMA), [1, 16], ["0x1", "0x10"], id="list"),
        pytest.param(define_mapping(HEXADECIMAL_SCHEMA), {"a": 16}, {"a": "0x10"}, id="mapping"),
        pytest.param(define_optional(HEXADECIMAL_SCHEMA), 0, "0x0", id="optional zero"),
        pytest.param(define_optional(HEXADECIMAL_SCHEMA), None, None, id="optional none"),
    ],
)
def test_schema_converts_between_value_and_stored_form(schema, value, stored):
    assert schema.dump(value) == stored
    assert schema.load(stored) == value
