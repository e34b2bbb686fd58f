import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
from click.testing import CliRunner

import adfeat.cli.commands
import adfit.cli.commands
from adfeat.media.clip import SAMPLE_RATE
from adfeat.media.write import write_clip

SCRIPTS_DIRECTORY = Path(sys.executable).parent
_COMMANDS = {"adfeat": adfeat.cli.commands.main, "adfit": adfit.cli.commands.main}


class RecordingProgress(adfeat.Progress):
    """Records the notes, and calls `on_clips` with the number of clips completed so far."""

    def __init__(self, on_clips=lambda clip_count: None):
        self.notes = []
        self._on_clips = on_clips
        self._unit = ""
        self._clip_count = 0

    def note(self, text):
        self.notes.append(text)

    def start(self, unit, total):
        self._unit = unit

    def advance(self, steps=1):
        if self._unit == "clips":
            self._clip_count += steps
            self._on_clips(self._clip_count)


def invoke_cli(command_line, *extra_arguments, exit_status=0):
    """Run a command in this process, and check its exit status. `command_line` is split at spaces."""
    program, *arguments = command_line.split()
    result = CliRunner().invoke(_COMMANDS[program], [*arguments, *map(str, extra_arguments)], catch_exceptions=False)
    assert result.exit_code == exit_status, result.output
    return result


def get_imported_modules(code):
    """Return the top-level modules that a new interpreter has imported after running `code`."""
    script = f"import sys\n{code}\nprint('MODULES', *{{name.split('.')[0] for name in sys.modules}})"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stdout.rpartition("MODULES")[2].split())


def write_test_clip(path, seed, has_audio=True, frame_count=3):
    """Write one second of random frames and a tone, and return `path`."""
    rng = np.random.default_rng(seed)
    frames = rng.integers(256, size=(frame_count, 6, 8, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
    waveform = 0.3 * np.sin(np.arange(SAMPLE_RATE) * rng.uniform(0.03, 0.3)) if has_audio else None
    path.parent.mkdir(parents=True, exist_ok=True)
    write_clip(path, frames, frame_count, waveform)
    return path


def read_feature_view(cache_directory, stream):
    """Return one dataset of features.h5 as float32 arrays, by id."""
    with h5py.File(Path(cache_directory) / "features.h5") as file:
        return dict(zip(file["id"].asstr()[:], file[stream][:].astype(np.float32)))


def compute_cosine(left, right):
    """Return the cosine similarity along the last axis."""
    left = np.asarray(left, np.float64)
    right = np.asarray(right, np.float64)
    return (left * right).sum(-1) / np.linalg.norm(left, axis=-1) / np.linalg.norm(right, axis=-1)
