"""The record of how a file became the input of the encoders: what was cut, cropped, scaled or left unread."""

from dataclasses import dataclass

_MIN_REPORTED_SECONDS = 0.005


@dataclass(frozen=True)
class Adjustments:
    """How a clip differs from its file. Times are in seconds from the file's first frame, and None for a still image.

    Attributes:
        start: Where the programme starts.
        end: Where it ends.
        file_duration: The duration of the whole file.
        crop: The fractions of the picture's width or height that are cropped: left, top, right and bottom.
        loudness_lufs: The programme's integrated loudness before normalization, or None if it was not measured.
        gain_db: The gain that normalization applied.
        notes: Phrases for anything else that was chosen or left unread, such as "read audio track 1 of 3".
    """

    start: float | None = None
    end: float | None = None
    file_duration: float | None = None
    crop: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)
    loudness_lufs: float | None = None
    gain_db: float = 0.0
    notes: tuple[str, ...] = ()

    def list_changes(self) -> list[str]:
        """Return a phrase for each change except the gain, which nearly every clip has."""
        changes = []
        if self.start is not None and self.start > _MIN_REPORTED_SECONDS:
            changes.append(f"cut the first {self.start:.2f} s")
        if self.end is not None and self.file_duration and self.file_duration - self.end > _MIN_REPORTED_SECONDS:
            changes.append(f"cut the last {self.file_duration - self.end:.2f} s")
        sides = zip(("left", "top", "right", "bottom"), self.crop)
        if cropped_sides := [f"{fraction:.0%} {side}" for side, fraction in sides if fraction]:
            changes.append(f"cropped black bars ({', '.join(cropped_sides)})")
        return [*changes, *self.notes]
