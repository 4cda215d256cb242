from engine.family.metric import MetricColumn, metric


@metric(MetricColumn("forget_error", "Forget error", direction="higher", kind="forgetting"))
def error(inputs):
    errors = inputs.by_split((inputs.outputs.margins - inputs.originals.margins).abs())
    return {"forget_error": errors["forget"].mean()}
