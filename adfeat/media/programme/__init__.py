"""Isolating the programme from its delivery: leader and tail, constant black bars, and loudness."""
