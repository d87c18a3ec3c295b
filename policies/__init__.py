"""Policies, critics and the executor."""
