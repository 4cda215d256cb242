"""How the CLIP task is asked for."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from engine.clip.names import CLASS_NAMES, NamedDataSet, chosen_classes, class_words, data_sets, named_list
from engine.clip.options import CLIP_MODEL, DATASETS, PROMPT, RETAIN, SHOTS, TARGET, value_of
from engine.config.catalog import Catalog, MethodInfo, TaskInfo
from engine.config.checkpoint_paths import find_checkpoints
from engine.config.family_rules import Reproduction, Rules
from engine.config.forget_sets import ForgetSet
from engine.config.options import Option, Setting, Value
from engine.config.task_options import ORIGINAL, folder_or_hub_name
from engine.errors import InputError

_FORGET_EXAMPLES = "class:cat, class:cat,dog or class:3"


class ClipRules(Rules):
    """Data sets are named or given as paths, and classes are forgotten by name."""

    typical_metrics = frozenset({"avg_score"})

    def check_installed(self) -> None:
        if find_spec("open_clip") is None:
            raise InputError(
                'CLIP needs the clip extra, which is missing. In your clone of unlearn-tui, run: pip install ".[clip]"'
            )

    def resolve_option(self, catalog: Catalog, task: TaskInfo, option: Option, value: Value) -> Value:
        text = str(value)
        if option == TARGET:
            return str(NamedDataSet.parse(text))
        if option == DATASETS:
            return _listed(named_list(text))
        if option == RETAIN:
            return ",".join(class_words(text))
        if option == CLIP_MODEL:
            return folder_or_hub_name(text)
        if option == ORIGINAL and text:
            return self.resolve_checkpoints(text)
        if option == PROMPT and "{}" not in text:
            raise InputError(f"The prompt needs {{}} where the class's name goes, as in {PROMPT.default!r}.")
        return value

    def checkpoints(self, words: str) -> list[str]:
        """Of an open_clip folder, which may hold its weights in two formats, the safetensors."""
        found = find_checkpoints(words)
        if Path(words, "open_clip_config.json").is_file():
            found = [path for path in found if path.endswith(".safetensors")] or found
        if len(found) > 1:
            raise InputError(f"{words} holds {len(found)} checkpoints, and CLIP has one model a row. Name each file.")
        return found

    def check_scoring(self, task: TaskInfo, task_options: Setting) -> None:
        """The pretrained model is the original, unless another is given."""

    def label_word(self, name: str, value: str) -> str:
        if name == DATASETS.name:  # The other data sets name a result's group instead.
            return ""
        if name == TARGET.name:
            return value.partition("=")[0]
        if name == PROMPT.name:
            return name
        if name in (RETAIN.name, SHOTS.name):
            return f"{name}={value}"
        return super().label_word(name, value)

    def input_paths(self, task_options: Setting) -> list[Path]:
        words = [value_of(TARGET, task_options), *value_of(DATASETS, task_options).split(",")]
        return [*super().input_paths(task_options), *(Path(each.partition("=")[2]) for each in words if "=" in each)]

    def parse_forget_set(self, task: TaskInfo, words: str, task_options: Setting) -> ForgetSet:
        """Where the classes are known without the data, a wrong name is refused at once."""
        classes = class_words(words)
        if not classes or any(":" in word for word in classes):
            raise InputError(f"CLIP forgets whole classes, and {words[:200]!r} names none. Use {_FORGET_EXAMPLES}.")
        if names := CLASS_NAMES.get(value_of(TARGET, task_options)):
            chosen_classes(classes, class_words(value_of(RETAIN, task_options)), names)
        return ForgetSet("named", f"class:{','.join(classes)}")

    def forget_examples(self, task: TaskInfo) -> str:
        return _FORGET_EXAMPLES

    def launch_note(self, task_options: Setting) -> str:
        target, others = data_sets(task_options)
        names = dict.fromkeys(each.name for each in (target, *others) if each.path is None)
        return f"The first run downloads {', '.join(names)}." if names else ""

    def reproduction(self, method: MethodInfo, config: Mapping[str, Value], paper: str) -> Reproduction:
        return Reproduction(
            task_options={CLIP_MODEL.name: config["backbone"]} if "backbone" in config else {},
            note="The leaderboard's datasets also have objectnet=FOLDER and imagenet=FOLDER.",
        )


def _listed(sets: list[NamedDataSet]) -> str:
    for each in sets:
        if "," in str(each):
            raise InputError(f"The path {each.path} holds a comma, which cannot stand in a list. Move the data.")
    return ",".join(map(str, sets)) or "none"


RULES = ClipRules()
