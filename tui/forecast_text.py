"""A job's forecast in words, for the command line and the launch form."""

from engine.jobs.forecast import Forecast
from tui.text import duration


def forecast_text(forecast: Forecast) -> str:
    line = f"Expect about {duration(max(1, forecast.seconds))} on {forecast.device}"
    if forecast.download_bytes:
        line += f", after downloading up to {_size(forecast.download_bytes)}"
    line += f", and {_size(forecast.disk_bytes)} of disk ({_size(forecast.free_bytes)} free)."
    return " ".join([line, *forecast.notes])


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(1, size / 1e6):.0f} MB"
