"""Embeddings as sparse, non-negative mixtures of concepts, after SpLiCE (Bhalla et al., arXiv 2402.10376)."""

import re
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.errors import InputError

MOST_CONCEPTS = 20_000

_DEFAULT = Path(__file__).with_name("concepts.txt")
_LARGEST_FILE = 4 << 20
_ITERATIONS = 300


def read_concepts(path: str) -> dict[str, bool]:
    """Each concept, and whether a star marks it as a target. Lines or commas separate them."""
    file = Path(path) if path else _DEFAULT
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{file.name} is over {_LARGEST_FILE >> 20} MB, the limit for a vocabulary.")
        lines = file.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {file.name} as UTF-8 text: {error}") from None
    concepts: dict[str, bool] = {}
    cells = [cell for line in lines for cell in re.split(r"[,;\t]", line.partition("#")[0])]
    for cell in cells:
        if "\0" in cell:
            raise InputError(f"{file.name} is not UTF-8 text. Save it as that.")
        if concept := " ".join(re.sub(r'["*]', "", cell).lower().split()):
            concepts[concept] = concepts.get(concept, False) or "*" in cell
    if not 0 < len(concepts) <= MOST_CONCEPTS:
        raise InputError(f"{file.name} has {len(concepts):,} concepts, and must have from 1 to {MOST_CONCEPTS:,}.")
    return concepts


def centred(embeddings: Tensor, mean: Tensor) -> Tensor:
    """Unit vectors with the mean of the images, or of the texts, taken off. That closes the gap between the two."""
    return normalize(normalize(embeddings, dim=-1) - mean, dim=-1)


def decompose(units: Tensor, dictionary: Tensor, penalty: float) -> Tensor:
    """For each unit, the w ≥ 0 with the least ‖w·dictionary − unit‖² + penalty·‖w‖₁, by FISTA."""
    step = 1 / torch.linalg.eigvalsh(dictionary.T @ dictionary)[-1]
    weights = ahead = units.new_zeros(len(units), len(dictionary))
    for done in range(_ITERATIONS):
        gradient = (ahead @ dictionary - units) @ dictionary.T + penalty / 2
        earlier, weights = weights, (ahead - step * gradient).relu()
        ahead = weights + done / (done + 3) * (weights - earlier)
    return weights
