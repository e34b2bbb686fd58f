"""Pretraining of the SoundNet audio encoder on labeled audio files."""
