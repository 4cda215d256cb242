"""Made-up stores of any size and shape, for the benchmarks of the commands and the dashboard."""

import json

from engine.jobs.catalog import load_catalog
from store.db.database import Store
from store.db.results import BenchmarkInfo, save_benchmark
from store.metrics import Direction, Metric, known_metrics

_KEYS = ["klom", "acc_forget", "acc_retain", "acc_val", "cost"]
_RESULTS = """
    INSERT INTO results BY NAME
    SELECT $name AS benchmark, substr(md5(i::VARCHAR), 1, 16) AS id, 'group ' || i % $groups AS "group",
        ['scrub', 'finetune', 'salun', 'npo', 'delete', 'fisher', 'ssd'][1 + i % 7] AS method,
        CASE i WHEN 0 THEN 'retrain' WHEN 1 THEN 'original' ELSE 'method' END AS role, 'imported' AS source,
        map_concat(
            MAP {'lr': (i % 97 / 1000)::VARCHAR, 'epochs': (i % 11)::VARCHAR, 'seed': (i % 5)::VARCHAR},
            map(['key_' || n FOR n IN range($settings)], [(hash(n, i) % 3)::VARCHAR FOR n IN range($settings)])
        ) AS config,
        map($keys, [hash(key, i) % 10000 / 100 FOR key IN $keys]) AS metrics,
        '' AS flags, '{"file": "sweep.csv", "line": ' || i || '}' AS details
    FROM range($results) AS numbers(i)
"""
_JOBS = """
    INSERT INTO jobs BY NAME
    SELECT i AS id, 'digits class:3 finetune lr=' || i AS title, 'done' AS state, '{}' AS request, $launch AS launch,
        'cpu' AS slot, '{"benchmark": "sweep-0"}' AS outcome, i AS created, i AS started, i + 1 AS ended
    FROM range(1, $jobs + 1) AS numbers(i)
"""


def make_store(home, results, benchmarks=1, metrics=0, groups=2, more_settings=0, jobs=0):
    """Each benchmark has `results`. The first is sweep-0, and the dashboard opens on it."""
    store = Store(home)
    described = [Metric(f"metric_{at}", f"metric_{at}", direction=Direction.LOWER) for at in range(metrics)]
    described = described or known_metrics(_KEYS)
    shape = {"results": results, "groups": groups, "settings": more_settings, "keys": [each.key for each in described]}
    with store.write("results", "jobs") as connection:
        for number in range(benchmarks):
            name = save_benchmark(
                connection, BenchmarkInfo(f"sweep-{number}", f"sweep {number}", "imported"), described
            )
            connection.execute(_RESULTS, shape | {"name": name})
        connection.execute(_JOBS, {"jobs": jobs, "launch": json.dumps({"devices": {"cpu": "cpu"}})})
    load_catalog(store)
    return store
