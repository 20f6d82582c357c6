"""Searches and studies, in numbers."""
