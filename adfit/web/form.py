"""Converting an uploaded form to an ads table."""

import shutil
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from starlette.datastructures import FormData, UploadFile

from adfeat.errors import AdeffectError, format_suggestion
from adfeat.table.ads import AdsTable, build_table_from_clips
from adfit.model.model import Model
from adfit.scoring.table import list_settable_fields

_MAX_ID_LENGTH = 200


def parse_upload_form(model: Model, form: FormData, upload_directory: Path) -> AdsTable:
    """Save the clips under generated names. Each other field is given once for all clips, or once for each."""
    uploads = [value for value in form.getlist("clips") if isinstance(value, UploadFile)]
    if not uploads:
        raise AdeffectError('Send one or more files as "clips".')
    paths = [upload_directory / str(index) for index in range(len(uploads))]
    for upload, path in zip(uploads, paths):
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
    table = build_table_from_clips(paths).with_column("id", _create_ids(uploads))
    field_names = list_settable_fields(model)
    for name in form.keys() - {"clips"}:
        values = form.getlist(name)
        if name not in field_names:
            raise AdeffectError(f'The model has no input "{name}". {format_suggestion(name, field_names)}')
        if len(values) not in (1, len(uploads)) or not all(isinstance(value, str) for value in values):
            raise AdeffectError(f'Give "{name}" as text, once for all clips or once for each.')
        cells = [str(value).strip() for value in values]
        table = table.with_column(name, cells if len(cells) > 1 else cells[0])
    return replace(table, name="The form", path=None)


def _create_ids(uploads: list[UploadFile]) -> list[str]:
    """Return the file names without their extensions, made unique."""
    ids: list[str] = []
    for position, upload in enumerate(uploads, 1):
        ad_id = PureWindowsPath(upload.filename or "clip").stem[:_MAX_ID_LENGTH] or "clip"
        while ad_id in ids:
            ad_id += f" ({position})"
        ids.append(ad_id)
    return ids
