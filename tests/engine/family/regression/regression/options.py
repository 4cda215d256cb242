from engine.config.options import Option

SLOPE = Option("slope", "float", 2.0, "of the line")
FLAGS = (SLOPE,)
