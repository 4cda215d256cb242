"""A user's own texts or question-answer pairs, with any causal model."""

from engine.language import sources
from engine.language.task import LanguageTask, hub_info
from engine.language.training import Plan

task = LanguageTask(
    hub_info("text", "Your own texts or questions", "HuggingFaceTB/SmolLM2-135M", ("forget",), downloads=False),
    sources.own,
    Plan(lr=1e-4, epochs=5, batch_size=8, decays=True, warm_up=1),
)
