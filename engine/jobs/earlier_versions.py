"""The versions that release 0.1.0 gave to users' files. Their rows, benchmarks and cached models are kept by those."""

import json
from contextlib import suppress

from engine.config.snapshot import CodeSnapshot, code_version
from engine.jobs.folder import JobFolder
from store.db.database import Store
from store.db.jobs import jobs_holding
from store.files import write_whole


def earlier_versions(store: Store) -> dict[str, list[str]]:
    """By today's version, those of 0.1.0, the best last. Jobs' copies are read once, and the answer is kept."""
    path = store.home / "earlier_versions.json"
    with suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
        return {version: list(map(str, each)) for version, each in json.loads(path.read_bytes()).items()}
    if not (store.home / "jobs").exists():
        return {}
    versions = _from_jobs(store)
    with suppress(OSError):  # The store may be read-only.
        write_whole(path, json.dumps(versions).encode())
    return versions


def _from_jobs(store: Store) -> dict[str, list[str]]:
    with store.read() as connection:
        jobs = jobs_holding(connection, "request", ".py:", '"own_options": [{')
    versions: dict[str, list[str]] = {}
    # A finished job is the likeliest to have left results.
    for job in sorted(jobs, key=lambda job: (job.state == "done", job.id)):
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, SyntaxError):
            for data in json.loads(JobFolder(store, job.id).code.read_bytes()).values():
                if "version" not in data:
                    old = CodeSnapshot.from_json(data)
                    new = code_version(old.entry, old.function, old.modules)
                    versions[new] = [*(each for each in versions.get(new, ()) if each != old.version), old.version]
    return versions
