"""Hands a job's groups of members to other processes: on this machine's other GPUs, or on a Ray cluster."""
