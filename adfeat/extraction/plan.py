"""The jobs that compute what a cache lacks for a table."""

from dataclasses import dataclass, field, replace

from adfeat.extraction.contents import HashedTable
from adfeat.media.clip import DecodeRequest
from adfeat.modalities import CLIP_MODALITIES, TEXT_MODALITIES
from adfeat.store.shards import BLACK_FRAME_KEY, Stores

Failures = dict[str, str]  # the reason, by content hash


@dataclass(frozen=True)
class ClipJob:
    row_index: int  # in the table
    key: str
    request: DecodeRequest  # of the file and the span; its path is "" for the black frame
    stat_signature: str  # of the file when it was hashed
    streams: tuple[str, ...]
    counts_progress: bool = True


@dataclass(frozen=True)
class TextJob:
    row_index: int
    key: str
    text: str
    stream: str


@dataclass(frozen=True)
class Jobs:
    clips: list[ClipJob] = field(default_factory=list)
    texts: list[TextJob] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.clips) + len(self.texts)

    @property
    def step_count(self) -> int:
        """The total of a progress bar: the number of clips or, if there are none, of texts."""
        return sum(job.counts_progress for job in self.clips) or len(self.texts)

    def list_streams(self) -> list[str]:
        return sorted({job.stream for job in self.texts} | {stream for job in self.clips for stream in job.streams})

    def filter_pending(self, stores: Stores) -> "Jobs":
        """Return the jobs, and the streams of each, that `stores` still lack."""
        stored_keys = {stream: store.get_locations() for stream, store in stores.items()}
        clip_jobs = []
        for job in self.clips:
            if missing_streams := tuple(stream for stream in job.streams if job.key not in stored_keys[stream]):
                clip_jobs.append(replace(job, streams=missing_streams))
        return Jobs(clip_jobs, [job for job in self.texts if job.key not in stored_keys[job.stream]])


def plan_jobs(contents: HashedTable, stores: Stores) -> Jobs:
    """Return a job for each distinct, readable clip and text that `stores` lack."""
    return Jobs(_plan_clip_jobs(contents, stores), _plan_text_jobs(contents, stores))


def plan_black_frame_job(stores: Stores) -> list[ClipJob]:
    """Return the job, if one is needed, for a black frame's features. Frame importance then needs no encoder."""
    missing_streams = tuple(
        stream
        for stream, store in stores.items()
        if store.modality == "frames" and BLACK_FRAME_KEY not in store.get_locations()
    )
    return (
        [ClipJob(-1, BLACK_FRAME_KEY, DecodeRequest(""), "", missing_streams, counts_progress=False)]
        if missing_streams
        else []
    )


def _plan_clip_jobs(contents: HashedTable, stores: Stores) -> list[ClipJob]:
    stored_keys = {
        stream: store.get_locations() for stream, store in stores.items() if store.modality in CLIP_MODALITIES
    }
    jobs = {}
    for row_index, record in enumerate(contents.records):
        key = record.clip_key
        missing_streams = tuple(stream for stream, keys in stored_keys.items() if key not in keys)
        if missing_streams and key and record.path not in contents.file_errors and key not in jobs:
            signature = contents.file_hashes[record.path].stat_signature
            jobs[key] = ClipJob(row_index, key, contents.create_request(row_index), signature, missing_streams)
    return list(jobs.values())


def _plan_text_jobs(contents: HashedTable, stores: Stores) -> list[TextJob]:
    jobs = []
    for stream, store in stores.items():
        if store.modality not in TEXT_MODALITIES:
            continue
        stored_keys = store.get_locations()
        row_indices: dict[str, int] = {}
        for row_index, record in enumerate(contents.records):
            key = record.get_key(store.modality)
            if key and key not in stored_keys:
                row_indices.setdefault(key, row_index)
        if row_indices:
            texts = contents.table.get_normalized_text(store.modality)
            jobs += [TextJob(row_index, key, texts[row_index], stream) for key, row_index in row_indices.items()]
    return jobs
