"""Results, forecasts and sizes as terminal text, for the dashboard and the command line alike."""
