"""Synthetic clips with known captions and speech. The speech is from the espeak-ng program."""

import io
import subprocess

import numpy as np
import soundfile
from PIL import Image, ImageDraw, ImageFont
from scipy.signal import resample_poly

from adfeat.media.clip import DEFAULT_FRAME_COUNT, SAMPLE_RATE
from adfeat.media.write import write_clip

_WORDS_PER_MINUTE = 140

_NOTES_PER_SECOND = 3
_ROOT_FREQUENCY_HZ = 220
_PENTATONIC_SEMITONES = [0, 2, 4, 7, 9, 12]
_CHORD_FREQUENCY_RATIOS = (0.5, 1, 1.5, 2)
_DECAY_PER_SECOND = 6
_MUSIC_ATTENUATION = 10

_FRAME_RATE = 2  # frames per second
_FRAME_SIZE = (320, 240)  # pixels
_CAPTION_CENTER = (160, 190)  # pixels
_FONT_SIZE = 20  # pixels
_MAX_BACKGROUND_LEVEL = 150  # of 255, so that white captions are legible


def synthesize_speech(text, voice="en-us"):
    """Return a mono waveform at SAMPLE_RATE."""
    command = ["espeak-ng", "-v", voice, "-s", str(_WORDS_PER_MINUTE), "--stdout", text]
    wav_bytes = subprocess.run(command, capture_output=True, check=True).stdout
    waveform, sample_rate = soundfile.read(io.BytesIO(wav_bytes))
    return resample_poly(waveform, SAMPLE_RATE, sample_rate)


def synthesize_music(seed, duration_seconds=6):
    """Return a mono waveform of random plucked chords at SAMPLE_RATE."""
    rng = np.random.default_rng(seed)
    times = np.arange(duration_seconds * SAMPLE_RATE) / SAMPLE_RATE
    semitones = rng.choice(_PENTATONIC_SEMITONES, _NOTES_PER_SECOND * duration_seconds)
    note_indices = (_NOTES_PER_SECOND * times).astype(int)
    frequencies = _ROOT_FREQUENCY_HZ * 2 ** (semitones[note_indices] / 12)
    chords = sum(np.sin(2 * np.pi * frequencies * ratio * times) for ratio in _CHORD_FREQUENCY_RATIOS)
    envelope = np.exp(-_DECAY_PER_SECOND * (times % (1 / _NOTES_PER_SECOND)))
    return chords * envelope / _MUSIC_ATTENUATION


def find_japanese_font():
    """Return the path of an installed font that covers Japanese, or "" if there is none."""
    font_paths = subprocess.run(["fc-list", ":lang=ja", "-f", "%{file}\n"], capture_output=True, text=True).stdout
    return font_paths.partition("\n")[0]


def write_captioned_clip(path, captions, waveform, font_path=None, seed=0):
    """Write a clip that shows `captions` in sequence over a background that changes in each frame. Return `path`."""
    rng = np.random.default_rng(seed)
    font = ImageFont.truetype(font_path, _FONT_SIZE) if font_path else ImageFont.load_default(_FONT_SIZE)
    audio_frame_count = _FRAME_RATE * len(waveform) // SAMPLE_RATE
    frame_count = max(DEFAULT_FRAME_COUNT, audio_frame_count + _FRAME_RATE)  # the video outlasts the audio
    frames = []
    for frame_index in range(frame_count):
        background = rng.integers(_MAX_BACKGROUND_LEVEL, size=(3, 4, 3), dtype=np.uint8)
        image = Image.fromarray(background).resize(_FRAME_SIZE)
        caption = captions[frame_index * len(captions) // frame_count]
        ImageDraw.Draw(image).text(_CAPTION_CENTER, caption, fill="white", font=font, anchor="mm")
        frames.append(np.asarray(image))
    write_clip(path, frames, _FRAME_RATE, waveform)
    return path
