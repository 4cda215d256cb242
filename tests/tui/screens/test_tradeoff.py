import csv
from xml.etree import ElementTree

from tests.dashboard import dashboard


async def test_the_trade_off_works_on_reported_results_and_saves(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with dashboard(store) as user:
        await user.press("3")
        await user.sees("fewer than two metrics")
        await user.opens("muse")
        await user.sees("Pareto front", "R retrain", "KnowMem Dr")
        await user.press("f")
        assert user.session.row.result.config["type"] == "moment."
        await user.press("right", "X")
        await user.sees("2 at or under 0 left out", "(log)")
        await user.press("w", "enter")
        await user.sees("Saved")
        await user.press("enter")
        await user.sees("41 results · row 4")
    [picture] = tmp_path.glob("*.svg")
    assert "Pareto front" in "".join(ElementTree.parse(picture).getroot().itertext())
    rows = list(csv.reader(picture.with_suffix(".csv").open()))
    assert ["Pareto front", "MOX alpha=4", "54.9", "", "1.2"] in rows
