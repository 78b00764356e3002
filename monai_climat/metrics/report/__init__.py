"""Scores of drafted reports."""
