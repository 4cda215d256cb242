"""The usual names of columns and methods, apart from those of metrics."""

import re


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).lower())


def squashed(name: str) -> str:
    """Alike for `Batch size`, `batch_size` and `batchSize`."""
    return "".join(words(name))


def _listed(text: str) -> list[str]:
    return text.split()


SURELY_METHOD = _listed("""
    method methods methodname unlearningmethod unlearnmethod algorithm algorithms algo alg unlearner
""")
LIKELY_METHOD = SURELY_METHOD + _listed("approach technique trainer strategy baseline baselines")
METHOD = LIKELY_METHOD + _listed("name runname run experiment model models modelname")
"""The likeliest first."""
METRIC = _listed("metric metrics metricname measure variable key")
VALUE = _listed("value metricvalue score result mean")
DEVIATION = _listed("std sd stdev stddev")
SPLITS = _listed("forget retain val test validation train holdout")
GROUP = _listed("""
    group dataset data benchmark task split datasplit forgetsplit forgetset forgetid forgetclass forgetratio forgetsize
    forgetfraction forgetpercent forgettype scenario setting corpus
""")
MODEL = _listed("model modelname backbone backbonemodel arch architecture network basemodel basellm llm")
"""These make groups only where several methods share a value; otherwise they name runs."""
BOOKKEEPING = _listed("""
    # no index idx unnamed0 id runid state status notes note comment comments user tags created createdat updated
    timestamp date resultdate starttime endtime sweep hostname submittedby description url link links code source
""")
SPECIAL = {
    **dict.fromkeys(_listed("role isreference"), "role"),
    **dict.fromkeys(_listed("flags remarks"), "flags"),
    **dict.fromkeys(_listed("paper reportpaper"), "paper"),
}
PACKED_CONFIG = _listed("config configuration params parameters hyperparameters hparams settings")
CONFIG_PREFIX = re.compile(r"(config|cfg|params|parameters|hparams|hyperparameters|args)[./]", re.IGNORECASE)
METRIC_PREFIX = re.compile(r"(metrics|summary|results|scores)[./]", re.IGNORECASE)

_SETTING = re.compile(
    r"\b(lr|learning ?rate|wd|decay|epochs?|seeds?|batch|batchsize|bs|steps?|iters?|iterations?|alpha|beta\d?|gamma"
    r"|lambda|lam|tau|eta|sigma|rho|delta|epsilon|eps|[αβγλτησρε]|momentum|temperature|temp|dropout|rank|bits|workers"
    r"|layers?|warmup|clip|threshold|sparsity|coeff?|weight|fold|trial|repeat|checkpoint|ckpt|version|year|id|num"
    r"|dim|width|depth|class(es)?|dampening|damping|noise|patience)\b|^[nkrt]$|^n "
)
_MEASURED = re.compile(
    r"\b(acc|accuracy|loss|score|rouge\w*|bleu|auc|auroc|f1|precision|recall|error|err|ppl|perplexity|prob|mia|klom|kl"
    r"|utility|quality|time|runtime|seconds|distance|gap|asr|mmlu|fid|mb|gb|efficacy|similarity)\b"
)
_RETRAIN = re.compile(
    r"(retrain(ed|ing)?|oracles?|gold|retain\d*|retainonly|exactunlearning)(model|oracle|standard|fromscratch)?"
    r"|(from)?scratch"
)
_ORIGINAL = re.compile(r"(original|origin|pretrained)(model)?|nounlearn(ing)?|beforeunlearning|donothing|identity")
_ORIGINAL_BESIDE_RETRAIN = re.compile(r"(full|target|base)(model)?|finetuned?model")
_METHODS = _listed("ga gd ft rl npo dpo rmu scrub salun ssd finetune neggrad gradascent graddiff gradientascent ours")


def is_setting(name: str) -> bool:
    """`noise` is one, and `noise accuracy` is not."""
    return bool(_SETTING.search(" ".join(words(name)))) and (not is_measured(name) or _weighs_a_loss(name))


def is_measured(name: str) -> bool:
    return bool(_MEASURED.search(" ".join(words(name))))


def _weighs_a_loss(name: str) -> bool:
    return words(name)[-1] in ("weight", "coef", "coeff", "lambda", "alpha", "threshold")


def reference_role(method: str, beside_retrain: bool = False) -> str | None:
    """A name such as Full is also given to ablations, so it counts only in a table with a retrain row."""
    name = squashed(re.sub(r"\((oracle|gold|reference|ref|exact|baseline|no unl)[^()]*\)", "", method.lower()))
    if _RETRAIN.fullmatch(name):
        return "retrain"
    is_original = _ORIGINAL.fullmatch(name) or (beside_retrain and _ORIGINAL_BESIDE_RETRAIN.fullmatch(name))
    return "original" if is_original else None


def is_method(name: str) -> bool:
    return squashed(name) in _METHODS or reference_role(name) is not None
