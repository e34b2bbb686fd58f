"""The frozen networks that compute features from frames, audio and text."""
