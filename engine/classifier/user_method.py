"""Gives a user's method an ordinary classifier and loaders, and takes back what it returns."""

from functools import partial
from typing import Any

from torch import nn

from engine.classifier.options import METHOD_FORMS
from engine.classifier.run import ClassifierRun
from engine.config.code_reading import VALIDATION_KEYS
from engine.config.options import Value
from engine.config.request import Request
from engine.user_code.datasets import Loader, UserSplit
from engine.user_code.importer import SnapshotImporter
from engine.user_code.method import Given, UserFunction
from engine.user_code.returned_model import take_result


class ClassifierUserMethod:
    """It is called like a built-in method, for one member at a time."""

    def __init__(self, request: Request, importer: SnapshotImporter) -> None:
        self._function = UserFunction(request, METHOD_FORMS, importer)
        self._splits: dict[str, UserSplit] = {}

    def __call__(self, run: ClassifierRun, /, **setting: Value) -> None:
        returned = self._function.apply(run.models, partial(self._give, run), setting)
        sample = run.retain.for_model(run.retain.inputs[:2])
        take_result(run.models, returned, sample, run.setup.classes, self._function.name)

    def _give(self, run: ClassifierRun, batch_size: int) -> Given:
        models = run.models
        model = run.setup.build().to(models.device)
        model.load_state_dict({name: weight[0] for name, weight in models.weights.items()})
        self._splits = self._splits or self._splits_of(run)

        def loader(role: str) -> Loader:
            return Loader(self._splits[role], batch_size, models.rngs[0])

        others: dict[str, Any] = {role: loader(role) for role in self._splits}
        if self._function.signature.takes("loaders"):
            others["loaders"] = {role: others[role] for role in ("retain", "forget")}
            others["loaders"] |= {key: loader("validation") for key in VALIDATION_KEYS}
        return Given(model, others | {"criterion": nn.CrossEntropyLoss()}, classes=run.setup.classes)

    def _splits_of(self, run: ClassifierRun) -> dict[str, UserSplit]:
        """Unlearn-Saliency's data sets hold their labels in an array, and the NeurIPS competition's items have keys."""
        takes = self._function.signature.takes
        examples = {"forget": run.forget, "retain": run.retain}
        if takes("validation") or takes("loaders"):
            assert run.validation is not None
            examples["validation"] = run.validation
        return {
            role: UserSplit(each, run.setup.classes, array_targets=takes("loaders"), keyed_items=takes("validation"))
            for role, each in examples.items()
        }
