from tests.engine.clip.conftest import root  # noqa: F401
from tests.engine.language.conftest import data, model_folders  # noqa: F401
