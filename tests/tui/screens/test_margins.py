import json

import numpy as np

from store.db.margins import save_margins
from tests.dashboard import dashboard
from tests.helpers import add_results, result


async def test_missing_margins_get_a_message(measured):
    for path in measured.home.glob("margins/*"):
        path.write_bytes(b"")
    async with dashboard(measured) as user:
        await user.press("2")
        await user.sees("damaged")


async def test_a_text_example_shows_its_tokens_and_its_worst_tokens_histograms(store):
    margins = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
    shared = {"forget/starts": np.array([0, 2, 5]), "forget/examples": np.array([4, 9])}
    texts = [{"prompt": "Born in", "tokens": [" the", " [b]city", " of"]}, {"prompt": "Likes", "tokens": [" a", " b"]}]
    own = {"klom": [0.5, 4.0], "token_klom": [0.5, 0.5, 1.0, 10.0, 1.0], "worst": [1, 0], "margins": margins + 1}
    arrays = {f"forget/{name}": np.array(values) for name, values in own.items()}
    arrays["forget/texts"] = np.frombuffer(json.dumps(texts).encode(), np.uint8)
    details = {"margins": save_margins(store, shared | arrays), "floor": 1.0, "floors": {}}
    details["oracle_margins"] = save_margins(store, shared | {"forget/margins": margins})
    add_results(store, [result("npo", klom=4, details=details)])
    async with dashboard(store, (160, 40)) as user:
        await user.press("2")
        await user.sees("Born in the [b]city of", "example 9, token 2 · KLoM 10.00")
        await user.press("j")
        await user.sees("Likes a b")
