"""Methods for language models. The functions' defaults are for pretrained models; `tiny` has those for `facts`."""
