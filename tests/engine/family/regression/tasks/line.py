from engine.regression.options import SLOPE
from engine.regression.task import LineTask

from engine.config.catalog import TaskInfo

task = LineTask(
    TaskInfo(
        "line",
        "regression",
        "A line through six points",
        classes=0,
        train_size=6,
        default_forget="first",
        forget_sets=("first",),
        options=(SLOPE,),
        ensemble_size=1,
        headline="forget_error",
        has_oracles=False,
    )
)
