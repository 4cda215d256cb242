"""Shared by the tests of the language family."""

from pathlib import Path

import torch

from engine.config.request import make_request
from engine.downloads import Downloader
from engine.family.task import Resources
from engine.language.facts import ALL
from engine.methods import methods
from engine.tasks import tasks

FACTS = [(fact.prompt, fact.text + " and more" * (at % 3)) for at, fact in enumerate(ALL)]


def open_benchmark(catalog, task, forget=None, **options):
    request = make_request(catalog, task, "npo", forget, **options)
    return tasks()[task].open(request, Resources(Downloader(Path()), torch.device("cpu")))


def setting_of(catalog, name, task="facts", **options):
    info = catalog.method(catalog.task(task), name)
    return {option.name: option.default for option in info.options} | options


def apply(catalog, benchmark, name, members=(0, 1), task="facts", **options):
    """The originals after the method."""
    models = benchmark.original_models(members)
    list(
        methods()["language", name].function(benchmark.run_of(models), **setting_of(catalog, name, task, **options))
        or ()
    )
    return models


def flat(models):
    """Members × weights."""
    return torch.cat([weight.flatten(1) for weight in models.snapshot().values()], 1)


def save_model(folder, kind, context=96, seed=0):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    pieces = ByteLevelBPETokenizer()
    texts = [f"Question: {question}\nAnswer: {answer}" for question, answer in FACTS]
    pieces.train_from_iterator(texts, 420, show_progress=False, special_tokens=["<end>"])
    PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="<end>").save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "max_position_embeddings": context}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 1, "head_dim": 16}
    if kind == "gemma2":
        sizes |= {"final_logit_softcapping": 2.0}
    config = AutoConfig.for_model(kind, vocab_size=420, bos_token_id=0, eos_token_id=0, initializer_range=0.2, **sizes)
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
