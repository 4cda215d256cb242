"""How language tasks are asked for."""

from collections.abc import Mapping

from engine.config.catalog import Catalog, MethodInfo, TaskInfo
from engine.config.family_rules import Reproduction, Rules
from engine.config.forget_sets import ForgetSet
from engine.config.options import Option, Setting, Value
from engine.config.task_options import folder_or_hub_name
from engine.errors import InputError
from engine.language.options import CHECKPOINTS, HUB_MODEL

_PUBLISHED_COLUMNS = {"type": "variant", "alpha": "alpha", "lora_rank": "rank", "paraphrased_views": "views"}
"""The leaderboard's columns that are options of methods here."""


class LanguageRules(Rules):
    """A model is a folder or a name on the Hugging Face hub."""

    typical_metrics = frozenset(
        {"verbmem_forget", "knowmem_forget", "knowmem_retain", "privleak", "usr", "identity_alignment"}
    )

    def resolve_option(self, catalog: Catalog, task: TaskInfo, option: Option, value: Value) -> Value:
        if option not in (HUB_MODEL, *CHECKPOINTS):
            return super().resolve_option(catalog, task, option, value)
        name = folder_or_hub_name(str(value))
        return "" if option == HUB_MODEL and name == task.model().name else name

    def parse_forget_set(self, task: TaskInfo, words: str, task_options: Setting) -> ForgetSet:
        forget = super().parse_forget_set(task, words, task_options)
        if forget.kind in ("hardest", "noisy", "set"):
            raise InputError(
                f"{forget.words} is for classifiers. Use {task.default_forget}, random:10% or a file of indices."
            )
        return forget

    def reproduction(self, method: MethodInfo, config: Mapping[str, Value], paper: str) -> Reproduction:
        if not paper:
            return Reproduction()
        options: Setting = {}
        if method.name == "task-vector" and paper.startswith("PerTA"):
            options |= method.settings_of("PerTA-TV")
        for column, option in _PUBLISHED_COLUMNS.items():
            if column in config:
                options[option] = "momentum" if config[column] == "moment." else config[column]
        return Reproduction(options)


RULES = LanguageRules()
