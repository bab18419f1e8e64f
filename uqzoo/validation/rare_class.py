"""How well a rare class is found, which the share of wrong answers hides."""

from typing import Any

import numpy as np

from uqzoo.posterior.model_average import ModelAverage
from uqzoo.predictive.distribution import label_codes
from uqzoo.validation.schemes import HeldOut

#: A class is rare if it has under this share of the commonest one's rows.
_RARE = 0.25


def rare_classes(fit: ModelAverage, held: HeldOut) -> dict[str, dict[str, Any]]:
    """See `Answer.rare_classes`. A row's prediction is its likeliest class."""
    classes = fit.data.schema.classes
    if not classes:
        return {}
    true = label_codes(classes, held.y.to_numpy())
    likeliest = held.predictive.proba().argmax(axis=1)
    sizes = np.bincount(fit.data.observed, fit.data.weight, len(classes)).tolist()
    rows, predicted, found = (
        np.bincount(codes, minlength=len(classes)).tolist()
        for codes in (true, likeliest, true[true == likeliest])
    )
    return {
        str(classes[k]): {
            "recall": found[k] / rows[k],
            "precision": found[k] / predicted[k] if predicted[k] else None,
            "rows": rows[k],
            "predicted": predicted[k],
            "found": found[k],
        }
        for k in np.argsort(sizes, kind="stable")
        if rows[k] and sizes[k] < _RARE * max(sizes)
    }
