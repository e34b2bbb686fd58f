"""The one path from a table to stored features, for both extraction and scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from adfeat.display import Tabular
from adfeat.extraction.contents import HashedTable
from adfeat.extraction.plan import Failures, Jobs, plan_black_frame_job, plan_jobs
from adfeat.progress import Progress
from adfeat.store.adjustments import read_adjustments
from adfeat.store.fingerprint import EncoderSet
from adfeat.store.shards import Stores

if TYPE_CHECKING:
    import pandas as pd

JobExecutor = Callable[[Jobs, Stores, Progress], Failures]

_NOT_STORED = "its features did not reach the cache. Is it on a shared disk?"


@dataclass(frozen=True, repr=False)
class ExtractionResult(Tabular):
    """What `adfeat.extract` returns.

    Attributes:
        ads: The number of ads in the table.
        clips: The number of clips that this call encoded.
        texts: The number of texts that this call encoded.
        failures: The reason for each ad that lacks features, by id.
        encoders: The fingerprint of each stream's encoder.
        adjustments: What was cut, cropped or left unread in the clips that this call encoded, by id.
    """

    ads: int
    clips: int
    texts: int
    failures: dict[str, str]
    encoders: EncoderSet
    adjustments: dict[str, list[str]]

    def to_frame(self) -> "pd.DataFrame":
        """Return one row of counts."""
        import pandas as pd

        counts = {"ads": self.ads, "clips": self.clips, "texts": self.texts, "failures": len(self.failures)}
        return pd.DataFrame([counts])


def extract_features(
    contents: HashedTable,
    stores: Stores,
    execute_jobs: JobExecutor,
    progress: Progress,
    include_black_frame: bool = False,
) -> ExtractionResult:
    """Add to `stores` the features that they lack for a table. `execute_jobs` is called only if there are any."""
    jobs = plan_jobs(contents, stores)
    all_jobs = Jobs(jobs.clips + plan_black_frame_job(stores), jobs.texts) if include_black_frame else jobs
    if jobs:
        progress.start("clips" if jobs.clips else "texts", jobs.step_count)
    job_failures = execute_jobs(all_jobs, stores, progress) if all_jobs else {}
    encoded_texts = {(stores[job.stream].modality, job.key) for job in jobs.texts if job.key not in job_failures}
    return ExtractionResult(
        ads=len(contents.records),
        clips=sum(job.key not in job_failures for job in jobs.clips),
        texts=len(encoded_texts),
        failures=_collect_failures(contents, stores, job_failures),
        encoders={stream: store.fingerprint for stream, store in stores.items()},
        adjustments=_collect_changes(contents, stores, jobs),
    )


def _collect_changes(contents: HashedTable, stores: Stores, jobs: Jobs) -> dict[str, list[str]]:
    keys = {job.key for job in jobs.clips}
    records = [record for record in contents.records if record.clip_key in keys]
    changes = (adjustments.list_changes() for adjustments in read_adjustments(records, stores))
    return {record.id: phrases for record, phrases in zip(records, changes) if phrases}


def _collect_failures(contents: HashedTable, stores: Stores, job_failures: Failures) -> dict[str, str]:
    """Return the reason for each ad that still lacks features, by id."""
    stored_keys = [(store.modality, store.get_locations()) for store in stores.values()]
    reasons = {}
    for ad_id, record in zip(contents.table.ids, contents.records):
        missing_keys = [key for modality, keys in stored_keys if (key := record.get_key(modality)) and key not in keys]
        if record.path in contents.file_errors and (not record.clip_hash or record.clip_key in missing_keys):
            reasons[ad_id] = contents.file_errors[record.path]
        elif missing_keys:
            reasons[ad_id] = job_failures.get(missing_keys[0], _NOT_STORED)
    return reasons
