from tests.helpers import run_cli


def test_cache_shows_the_size_of_margins_and_logs(measured):
    size = sum(path.stat().st_size for path in measured.home.glob("margins/*"))
    (measured.home / "jobs/1/log").write_bytes(bytes(2_000_000))
    told = run_cli("cache").stderr
    assert f"{size / 1e6:.1f} MB of margins" in told and "2.0 MB of logs" in told
