"""The speed benchmark's tables, peers and workloads."""
