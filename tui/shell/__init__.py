"""What surrounds every screen: themes, help, the order of keys, and the screen before the store opens."""
