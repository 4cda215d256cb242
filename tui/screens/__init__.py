"""The four screens: Results, Margins, Trade-off and Jobs. Each declares its own keys."""
