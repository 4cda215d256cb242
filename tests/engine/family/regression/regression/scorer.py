from engine.family.scorer import Scorer


class LineScorer(Scorer):
    family = "regression"

    def describe(self, measurement, inputs):
        inputs.notes.append("Only a line.")
