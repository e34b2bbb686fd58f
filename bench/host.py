"""The CPU time per clip outside the GPU kernels, which bounds the throughput of any GPU."""

import time
from collections.abc import Callable
from functools import partial

import av
import psutil
import torch

from adfeat import Choice, Hardware
from adfeat.encoders.device import Runtime
from adfeat.encoders.resolve import resolve_fingerprints
from adfeat.extraction.worker import Extractor
from adfeat.media.clip import DecodeRequest
from adfeat.media.container import MediaContainer
from adfeat.media.frames import find_required_packets
from adfeat.media.pool import DecoderPool
from adfeat.media.read import read_clip
from adfeat.media.timeline import Sampling, Timeline
from adfeat.store.fingerprint import Fingerprint
from adfeat.store.shards import ShardStore
from bench import dataloader
from bench.context import BenchmarkContext, print_result
from bench.datasets import SIZE_1080P, generate_dataset, load_clip_table, replicate_files
from bench.extraction_timing import time_extractor
from bench.timing import get_best_timings

_NODE_CORE_COUNT = 16
_FRAME_FEATURE_SHAPE = (15, 2048)  # ResNet's output for one clip
_AUDIO_FEATURE_SHAPE = (128, 161)  # SoundNet's output for one clip
_DECODER_PROCESS_COUNT = 2
_CLIP_COUNT_240P = 400
_CLIP_COUNT_1080P = 80
_DISTINCT_COUNT_1080P = 2
_MILLISECONDS_PER_SECOND = 1000
_DECODE_REPEAT_COUNT = 5
_EXTRACTION_REPEAT_COUNT = 3  # the first run also starts the decoder processes
_DECODER_LABELS = {"script": "the DataLoader script's", "bound": "FFmpeg's calls alone", "adfeat": "decoder process"}
_CPU_RUNTIME = Runtime(torch.device("cpu"), torch.float16)


class _StubRuntime(Runtime):
    on_gpu = True  # selects a GPU's batch sizes and thread count

    def describe_device(self):
        return "stub"


class StubEncoders:
    """Encoders that copy their inputs to a staging buffer as the real ones do, but return constant features."""

    runtime = _StubRuntime(_CPU_RUNTIME.device, _CPU_RUNTIME.dtype)

    def __init__(self):
        self._features = {
            "frames": torch.rand(_FRAME_FEATURE_SHAPE).half(),
            "audio": torch.rand(_AUDIO_FEATURE_SHAPE).half(),
        }

    def get_encoder(self, store: ShardStore) -> Callable:
        return partial(self._encode_inputs, self._features[store.modality])

    def _encode_inputs(self, features, inputs):
        _CPU_RUNTIME.upload_concatenated(inputs)
        return list(features.repeat(len(inputs), 1, 1))


def decode_all_frames(path):
    with av.open(path) as container:
        container.streams.video[0].cctx.thread_count = 1
        for _ in container.decode(video=0, audio=0):
            pass


def plan_required_packets(path):
    """Return the `skip_frame` setting of each video packet that the sampled frames depend on, by pts."""
    with MediaContainer(path, lambda: None) as container:
        container.scan_packets({})
        timeline = Timeline.from_packets(container, Sampling(DecodeRequest(path).frame_count))
    sampled_pts = {timeline.frame_pts[index] for index in timeline.sampled_indices}
    required_indices = find_required_packets(container.packet_infos, sampled_pts)
    required_pts = [container.packet_infos[index].pts for index in required_indices]
    return {pts: "DEFAULT" if pts in sampled_pts else "NONREF" for pts in required_pts}


def decode_required_packets(plans, path):
    """The lower bound: FFmpeg's calls alone, planned beforehand, with every result discarded."""
    with av.open(path) as container:
        video_stream = container.streams.video[0]
        audio_stream = container.streams.audio[0]
        video_stream.cctx.thread_count = 1
        packets = list(container.demux(video_stream, audio_stream))
        for packet in packets:
            if packet.stream is audio_stream:
                audio_stream.cctx.decode(packet)
        for packet in packets:
            if packet.stream is video_stream and packet.pts in plans[path]:
                video_stream.cctx.skip_frame = plans[path][packet.pts]
                video_stream.cctx.decode(packet)


def measure_cpu_seconds(decode, paths, clock=time.thread_time):
    start_seconds = clock()
    for path in paths:
        decode(path)
    return (clock() - start_seconds) / len(paths)


def get_child_cpu_seconds():
    cpu_times = [child.cpu_times() for child in psutil.Process().children()]
    return sum(times.user + times.system for times in cpu_times)


def measure_decoding(paths):
    """Return the CPU seconds per clip, by decoder. "adfeat" is a decoder process, including its transfer."""
    plans = {path: plan_required_packets(path) for path in paths}
    with DecoderPool(1) as pool:

        def decode_in_pool(path):
            pool.submit(DecodeRequest(path)).result()

        decode_in_pool(paths[0])
        measurements = {
            "full": partial(measure_cpu_seconds, decode_all_frames, paths),
            "script": partial(measure_cpu_seconds, dataloader.decode_clip, paths),
            "bound": partial(measure_cpu_seconds, partial(decode_required_packets, plans), paths),
            "adfeat": partial(measure_cpu_seconds, decode_in_pool, paths, get_child_cpu_seconds),
        }
        return get_best_timings(measurements, repeat_count=_DECODE_REPEAT_COUNT)


def measure_programme_cost(paths):
    """Return the CPU time with `isolate_programme` as a multiple of that without, for clips with nothing to remove."""
    clean_paths = [path for path in paths if not read_clip(DecodeRequest(path)).adjustments.list_changes()]

    def decode_clip(isolate_programme, path):
        read_clip(DecodeRequest(path, isolate_programme=isolate_programme))

    measurements = {
        (isolate_programme, path): partial(measure_cpu_seconds, partial(decode_clip, isolate_programme), [path])
        for path in clean_paths
        for isolate_programme in (False, True)
    }
    timings = get_best_timings(measurements, repeat_count=_DECODE_REPEAT_COUNT)
    return sum(timings[True, path] for path in clean_paths) / sum(timings[False, path] for path in clean_paths)


def measure_encoder_process(directory, table):
    """Return the CPU seconds per clip, over all threads, of the process that receives clips and stores features."""
    encoders = {
        "frames": Fingerprint("resnet", "stub", "0", preprocessing_version=1),
        **resolve_fingerprints(Choice(), ["audio"]),
    }
    with Extractor(Hardware("cpu", "fp32"), _DECODER_PROCESS_COUNT) as extractor:
        extractor.encoders = StubEncoders()  # type: ignore[assignment]
        time_extraction = partial(time_extractor, extractor, directory, table[["video"]], encoders, time.process_time)
        return min(time_extraction() for _ in range(_EXTRACTION_REPEAT_COUNT)) / len(table)


def report_host_costs(name, decode_seconds, encoder_seconds):
    """Print the CPU time per clip, and the throughput that it allows. `decode_seconds` is by decoder."""
    full_decode_seconds = decode_seconds["full"]
    print_result(
        f"{name}: full decode of every frame and the audio", f"{_MILLISECONDS_PER_SECOND * full_decode_seconds:.1f} ms"
    )
    for decoder_name, label in _DECODER_LABELS.items():
        seconds = decode_seconds[decoder_name]
        print_result(
            f"  {label}",
            f"{_MILLISECONDS_PER_SECOND * seconds:.1f} ms, {seconds / full_decode_seconds:.2f} of a full decode",
        )
    print_result("  encoder process, with stub encoders", f"{_MILLISECONDS_PER_SECOND * encoder_seconds:.2f} ms")
    clips_per_second = min(_NODE_CORE_COUNT / (decode_seconds["adfeat"] + encoder_seconds), 1 / encoder_seconds)
    speedup = clips_per_second * decode_seconds["script"] / _NODE_CORE_COUNT
    print_result(
        f"  estimate for {_NODE_CORE_COUNT} cores, without NVDEC",
        f"{clips_per_second:.0f} clips/s, {speedup:.2f}x the script's",
    )


def benchmark_host_costs(context: BenchmarkContext) -> None:
    """Measure the decoder and encoder processes at two frame sizes."""
    directory = context.directory
    table_240p = load_clip_table(context)
    table_1080p = generate_dataset(
        directory / "1080p", _DISTINCT_COUNT_1080P, SIZE_1080P, distinct_count=_DISTINCT_COUNT_1080P
    )
    _benchmark_clips("320x240", directory, list(table_240p.video), _CLIP_COUNT_240P)
    _benchmark_clips("1080p, synthetic", directory, list(table_1080p.video), _CLIP_COUNT_1080P)


def _benchmark_clips(name, directory, paths, clip_count):
    """Time the decoders on `paths`, and the encoder process on `clip_count` copies of them."""
    decode_seconds = measure_decoding(paths)
    table = replicate_files(directory / name, paths, clip_count)
    report_host_costs(name, decode_seconds, measure_encoder_process(directory, table))
    print_result("  a clean clip, with and without isolating the programme", f"{measure_programme_cost(paths):.3f}x")
