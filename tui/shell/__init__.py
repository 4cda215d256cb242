"""What surrounds every screen: the app's base class, themes, help, the order of keys, and the waiting screen."""
