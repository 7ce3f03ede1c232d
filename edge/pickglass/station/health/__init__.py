"""Alarms and status."""
