"""The methods are tested on their families' fixtures."""

from tests.engine.classifier.conftest import mirror, server  # noqa: F401
from tests.engine.clip.conftest import benchmark, root, vit_benchmark  # noqa: F401
from tests.engine.language.conftest import described, facts, one_thread  # noqa: F401
