"""Speech recognition and OCR, for ads whose `narration` or `text` cells are empty."""
