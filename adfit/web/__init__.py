"""The upload page and the JSON API."""
