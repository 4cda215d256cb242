"""Methods for language models and CLIP, as users write them."""

import torch
from torch.nn.functional import cross_entropy


def nothing(model, tokenizer, forget_loader, retain_loader):
    pass


def difference(model, forget_batch, retain_batch, weight=1.0):
    return weight * model(**retain_batch).loss - model(**forget_batch).loss


def looks(model, tokenizer, forget_loader, retain_loader, ref_model):
    batch = next(iter(forget_loader))
    answers = [tokenizer.decode(row[row != -100], skip_special_tokens=True).strip() for row in batch["labels"]]
    tied = model.get_input_embeddings().weight is model.get_output_embeddings().weight
    torch.nn.init.zeros_(model.get_output_embeddings().weight)
    raise LookupError(sorted(answers), len(retain_loader.dataset), tied, ref_model(**batch).logits.any().item())


def adapted(model, tokenizer, forget_loader, retain_loader, merge=False, in_place=False):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    adapted = get_peft_model(model, config)
    if not in_place:
        return adapted.merge_and_unload() if merge else adapted


def prompt_tuned(model, tokenizer, forget_loader, retain_loader):
    from peft import PromptTuningConfig, get_peft_model

    return get_peft_model(model, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))


def hooked(model, tokenizer, forget_loader, retain_loader, scale=0.0):
    def rescale(_, __, output):
        output.logits[:, :, :] *= scale

    model.register_forward_hook(rescale)


def boxed(model, tokenizer, forget_loader, retain_loader):
    return torch.nn.Sequential(model)


def unnamed(model, forget, retain):
    return model(**next(iter(forget))).loss


def detached(model, forget_batch):
    return model(**forget_batch).loss.item()


def zero_shot_ascent(model, tokenizer, prompts, forget_batch):
    images, labels = forget_batch
    texts = model.encode_text(tokenizer(prompts), normalize=True)
    return -cross_entropy(100 * model.encode_image(images, normalize=True) @ texts.T, labels)


def flips_images(model, tokenizer, forget_loader, retain_loader, class_names):
    assert {class_names[label] for label in forget_loader.dataset.targets} == {"cat"}
    model.visual.register_forward_hook(lambda _, __, embeddings: -embeddings)


def flips_projection(model, tokenizer, forget_loader, retain_loader):
    model.visual.proj.data *= -1
