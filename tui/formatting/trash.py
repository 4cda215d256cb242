"""What the dashboard and the command line say about the trash."""

from store.db.trash import Deletion
from tui.formatting.text import counted

_MOST_METHODS = 4


def methods_text(deletion: Deletion) -> str:
    named, more = ", ".join(deletion.methods[:_MOST_METHODS]), len(deletion.methods) - _MOST_METHODS
    return f"{named} and {more:,} more" if more > 0 else named


def restored_text(deletion: Deletion, count: int) -> str:
    text = f"Restored {counted(count, 'result')} to {deletion.title}."
    if left := deletion.results - count:
        text += f" The trash keeps {left:,} that you have run or imported again; delete the new to restore the old."
    return text
