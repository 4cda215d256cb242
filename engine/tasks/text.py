"""A user's own texts or question-answer pairs, with any causal model."""

from engine.language import corpora
from engine.language.task import LanguageTask, hub_info
from engine.language.training import TrainingPlan

task = LanguageTask(
    hub_info("text", "Your own texts or questions", "HuggingFaceTB/SmolLM2-135M", ("forget",), downloads=False),
    corpora.own,
    TrainingPlan(lr=1e-4, epochs=5, batch_size=8, decays=True, warm_up=1),
)
