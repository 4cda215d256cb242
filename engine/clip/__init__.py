"""The CLIP family: a pretrained model forgets classes of one data set, and is scored zero-shot on several."""
