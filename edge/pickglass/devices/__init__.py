"""Cameras, light, trigger and reject lines, and the simulator."""
