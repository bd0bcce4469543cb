"""A zoo of classifiers in which a cascade pays."""

import numpy as np
from scipy.special import softmax

from heterobust_select import Pool, import_files
from tests.helpers import zoo
from tests.helpers.zoo import NAMES, TRUE

# As with real classifiers, part of the noise is the image's, and misleads them all alike.
OUTPUTS = {
    name: softmax(zoo.logits(9, skill=3.0) + zoo.logits(seed, skill=-seed / 20), axis=1)
    for seed, name in enumerate("abcd")
}
OPTIONS = {"cascade": True, "max_cost": 1.6}


def make_pool(folder, true=TRUE, outputs=OUTPUTS):
    import_files(folder, zoo.truth().assign(label=true, name=np.array(NAMES)[true]), outputs)
    return Pool.open(folder)


def given(names, rows=slice(None)):
    return {name: OUTPUTS[name][rows] for name in names}
