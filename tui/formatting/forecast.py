"""A job's forecast in words, for the command line and the launch form."""

from engine.jobs.forecast import Forecast
from tui.formatting.text import duration, file_size


def forecast_text(forecast: Forecast) -> str:
    line = f"Expect about {duration(max(1, forecast.seconds))} on {forecast.device}"
    if forecast.download_bytes:
        line += f", after downloading up to {file_size(forecast.download_bytes)}"
    line += f", and {file_size(forecast.disk_bytes)} of disk ({file_size(forecast.free_bytes)} free)."
    return " ".join([line, *forecast.notes])
