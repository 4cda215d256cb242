"""Helpers for tests that run real jobs."""

from engine.config.request import make_request
from engine.jobs import queue
from engine.jobs.folder import JobFolder
from store.db.jobs import read_job
from store.ranking.board import load_board
from tests.helpers import wait_until


def submit(store, catalog, method="finetune", **arguments):
    return queue.submit(store, catalog, make_request(catalog, "digits", method, **arguments))


def job(store, job_id):
    with store.read() as connection:
        return read_job(connection, job_id)


def finish(store, job_id, state="done"):
    watcher = queue.Watcher(store, 0)
    wait_until(lambda: all(status.job.id != job_id for status in watcher.poll()))
    ended = job(store, job_id)
    assert ended.state == state, ended.error
    return ended


def running(store, job_id, phase, share=0.0):
    """Waits until the job is so far into that phase."""

    def progress():
        now = JobFolder(store, job_id).progress()
        return now if now.phase == phase and now.share >= share else None

    return wait_until(progress)


def results_of(store, ended):
    board = load_board(store, ended.outcome["benchmark"])
    return [board.result(board.position(each)) for each in ended.outcome["results"]]
