"""What the dashboard shows, remembers and watches."""
