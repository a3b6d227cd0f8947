"""Runs the engine on Spark. Executor code is module-level functions."""
