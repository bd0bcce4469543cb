"""Which images are held out."""

import numpy as np
import pytest

from heterobust_select.data.options import SplitOptions
from heterobust_select.scoring.split import split_images
from tests.helpers import cases

TRUTH = cases.as_truth(cases.coco_truth(0, images=240))


@pytest.mark.parametrize(("compared", "held_out"), [(199, 0), (200, 60), (240, 72)])
def test_by_default_three_in_ten_are_held_out_from_200_images_on(compared, held_out):
    images = np.arange(240) < compared
    split = split_images(TRUTH, images, SplitOptions(), 0)
    assert (split.holdout.sum(), split.selection.sum()) == (held_out, compared - held_out)
    assert np.array_equal(split.selection | split.holdout, images)


def test_the_splits_own_seed_comes_before_that_of_the_search():
    def held_out(seed, **options):
        return split_images(TRUTH, np.ones(240, bool), SplitOptions(**options), seed).holdout.tolist()

    assert held_out(1, split_seed=2) == held_out(2) != held_out(1)
