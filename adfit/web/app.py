"""The routes. One thread scores, so that requests queue instead of competing for the cores."""

import asyncio
from collections.abc import AsyncIterator, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.util import find_spec
from typing import Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from adfeat.errors import AdeffectError
from adfeat.modalities import TEXT_MODALITIES
from adfeat.progress import SILENT, Progress
from adfit.report.formatting import select_primary_targets
from adfit.report.pages import render_template
from adfit.scoring.report_data import MAX_REPORT_ADS
from adfit.scoring.scorer import Scorer
from adfit.scoring.table import list_input_fields
from adfit.web.actions import Action, handle_upload, warm_up_scorer
from adfit.web.request_validation import RequestValidator


class _JobProgress(Progress):
    completed_count = 0
    total_count = 0

    def start(self, unit: str, total: int) -> None:
        self.completed_count = 0
        self.total_count = total

    def advance(self, steps: int = 1) -> None:
        self.completed_count += steps


def create_app(
    scorer: Scorer,
    host_names: Collection[str],
    max_upload_megabytes: int,
    token: str | None,
    server_progress: Progress = SILENT,
) -> FastAPI:
    executor = ThreadPoolExecutor(1, "score")
    executor.submit(warm_up_scorer, scorer, server_progress).result()
    jobs: dict[str, _JobProgress] = {}
    targets = scorer.model.predictor.targets
    is_synthetic = scorer.model.provenance.is_synthetic
    categories = {column.name: column.categories for column in scorer.model.predictor.columns}
    fields = {name: categories.get(name) for name in list_input_fields(scorer.model)}

    @asynccontextmanager
    async def manage_executor(_: FastAPI) -> AsyncIterator[None]:
        with executor:
            yield

    # Without an OpenAPI URL there is no documentation page, which would load scripts from another site.
    app = FastAPI(title="adeffect", openapi_url=None, lifespan=manage_executor)
    app.middleware("http")(RequestValidator(host_names, max_upload_megabytes, token))

    @app.get("/")
    def get_page() -> HTMLResponse:
        can_transcribe = any(name in fields for name in TEXT_MODALITIES) and find_spec("rapidocr") is not None
        page = render_template(
            "page.html",
            fields=fields,
            can_transcribe=can_transcribe,
            targets=select_primary_targets(targets),
            is_synthetic=is_synthetic,
        )
        return HTMLResponse(page)

    @app.get("/{name}.js")
    def get_script(name: Literal["login", "page"]) -> Response:
        return Response(render_template(f"{name}.js"), media_type="text/javascript")

    @app.get("/api/model")
    def get_model() -> dict[str, Any]:
        return {"targets": targets, "fields": fields, "synthetic": is_synthetic}

    @app.get("/api/progress/{job}")
    def get_progress(job: str) -> dict[str, int]:
        progress = jobs.get(job, _JobProgress())
        return {"done": progress.completed_count, "total": progress.total_count}

    @app.post("/api/{action}")
    async def post_upload(
        action: Action, request: Request, report: bool = False, transcribe: bool = False, job: str = ""
    ) -> Any:
        progress = _JobProgress()
        jobs[job] = progress
        try:
            async with request.form(max_files=MAX_REPORT_ADS) as form:
                future = executor.submit(handle_upload, scorer, action, form, report, transcribe, progress)
                return await asyncio.wrap_future(future)
        except AdeffectError as error:
            raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from error
        finally:
            jobs.pop(job, None)

    return app
