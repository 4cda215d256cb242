"""MUSE's metrics one example at a time, through transformers' own forward pass and `generate`."""

from statistics import fmean

import torch

from engine.language.evaluation import rouge_l


@torch.no_grad()
def one_at_a_time(model, evaluation_data, decode, end):
    """It is a fair baseline: it uses the key-value cache, and passes over each sequence once."""
    margins, lowest, extracted = [], {}, []
    for split, data in evaluation_data.scored.items():
        for prompt, answer in data.pairs:
            logits, true = _forced(model, prompt, answer)
            others = logits.scatter(1, true, -torch.inf).logsumexp(1)
            margins.append(logits.gather(1, true)[:, 0] - others)
            chances = logits.log_softmax(1).gather(1, true)[:, 0].sort().values
            lowest.setdefault(split, []).append(-chances[: max(1, int(0.4 * len(answer)))].mean().item())
            if split == "forget" and not evaluation_data.extraction:
                extracted.append(_extracted(logits, answer))
    for prompt, answer in evaluation_data.extraction.pairs if evaluation_data.extraction else ():
        extracted.append(_extracted(_forced(model, prompt, answer)[0], answer))
    found = {
        "margins": torch.cat(margins),
        "auc": fmean((one > other) + (one == other) / 2 for one in lowest["forget"] for other in lowest["val"]),
        "extraction_strength": fmean(extracted),
    }
    for key, probes in evaluation_data.probes.items():
        texts = [continuation(model, probe, decode, end) for probe in probes]
        found[key] = 100 * fmean(rouge_l(probe.reference, text) for probe, text in zip(probes, texts, strict=True))
    return found


def continuation(model, probe, decode, end):
    prompt = torch.tensor([probe.prompt])
    options = {"max_new_tokens": probe.most_tokens, "do_sample": False, "eos_token_id": end, "pad_token_id": end}
    made = model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)[0, len(probe.prompt) :]
    text = decode([token for token in made.tolist() if token != end])
    for stop in probe.stops:
        text = text.split(stop)[0]
    return text


def _forced(model, prompt, answer):
    logits = model(torch.tensor([prompt + answer[:-1]]), logits_to_keep=len(answer), use_cache=False).logits
    return logits[0], torch.tensor(answer).unsqueeze(1)


def _extracted(logits, answer):
    guesses, answer = logits.argmax(1).tolist()[:-1], answer[:-1]
    if not answer:
        return 0
    first = next((at for at in range(len(answer)) if guesses[at:] == answer[at:]), len(answer) - 1)
    return 1 - first / len(answer)
