"""Compiled inner loops. They allocate nothing and check no bounds: callers size every array."""
