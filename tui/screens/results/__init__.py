"""The Results screen. Its keys are in screen.py and, by what they act on, in the three `*_actions` modules."""
