"""Aggregation of survey answers to a rate per ad and audience segment."""
