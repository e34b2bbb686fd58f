"""Explicit mappings between Python objects and stored documents, and the upgrade of old documents.

A schema lists each stored key beside its attribute, so renaming an attribute never changes a file format.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Document = dict[str, Any]
Migration = Callable[[Document], Document]

VERSION_KEY = "format_version"


class NewerFormatError(Exception):
    """A document's format version is above the current one."""

    def __init__(self, version: int) -> None:
        super().__init__(f"format version {version}, from a newer adeffect")


@dataclass(frozen=True)
class FileFormat:
    """A format's current version. `migrations[n]` converts a document from version n to version n + 1."""

    version: int
    migrations: Mapping[int, Migration] = field(default_factory=dict)

    def check_version(self, document: Document) -> None:
        if document[VERSION_KEY] > self.version:
            raise NewerFormatError(document[VERSION_KEY])

    def upgrade_document(self, document: Document) -> Document:
        """Return `document` in the current version. Raises KeyError if its version has no migration."""
        self.check_version(document)
        for version in range(document[VERSION_KEY], self.version):
            document = self.migrations[version](document) | {VERSION_KEY: version + 1}
        return document


@dataclass(frozen=True)
class Schema:
    """The conversion of one type of value to its stored form, and back."""

    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]


UNCHANGED = Schema(lambda value: value, lambda stored: stored)


def define_record(record_type: Callable[..., Any], fields: Mapping[str, str | tuple[str, Schema]]) -> Schema:
    """Return the schema of a class. `fields` maps each stored key to an attribute name, or to (name, schema)."""
    entries = [(key, *((entry, UNCHANGED) if isinstance(entry, str) else entry)) for key, entry in fields.items()]
    return Schema(
        lambda record: {key: schema.dump(getattr(record, name)) for key, name, schema in entries},
        lambda stored: record_type(**{name: schema.load(stored[key]) for key, name, schema in entries}),
    )


def define_list(schema: Schema) -> Schema:
    return Schema(lambda values: list(map(schema.dump, values)), lambda stored: list(map(schema.load, stored)))


def define_mapping(schema: Schema) -> Schema:
    return Schema(
        lambda values: {key: schema.dump(value) for key, value in values.items()},
        lambda stored: {key: schema.load(value) for key, value in stored.items()},
    )


def define_optional(schema: Schema) -> Schema:
    return Schema(
        lambda value: None if value is None else schema.dump(value),
        lambda stored: None if stored is None else schema.load(stored),
    )
