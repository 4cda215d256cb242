"""Hashes that name cached work and results."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A short, stable name for JSON-compatible values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
