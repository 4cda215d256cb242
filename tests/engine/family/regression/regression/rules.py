from engine.config.family_rules import Rules

RULES = Rules()
