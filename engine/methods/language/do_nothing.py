from engine.language.run import LanguageRun
from engine.methods import method


@method("reference", aliases=("Origin", "Full"))
def do_nothing(run: LanguageRun) -> None:
    """Leave the originals as they are: MUSE's target model (arXiv 2407.06460)."""
