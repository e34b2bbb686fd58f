"""Decoding of media files into sampled frames and a mono waveform. No other package imports a decoder library."""
