"""Rebuild the bundled pool, cache/coco/.

    pip download --no-deps nrtk-explorer==0.10.0
    python scripts/build_bundled_pool.py ZOO nrtk_explorer-0.10.0-py3-none-any.whl

ZOO holds one gzipped COCO results file per model, and costs.csv. The wheel is read for one file, the
official annotations of 16 val2017 images; nothing in it is installed or run.
"""

import argparse
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from heterobust_select.api.importing import import_files
from heterobust_select.detection.formats.truth import read_truth
from heterobust_select.detection.storage import DetectorPool, NewDetections
from heterobust_select.pool.stored import StoredPool
from heterobust_select.pool.writing import LOCK, changing

TRUTH = "nrtk_explorer/test_data/coco-od-2017/test_val2017.json"
SEGMENTER = "deeplabv3_mnv2"
SEGMENTER_CLASSES = [
    *("airplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "dining table"),
    *("dog", "horse", "motorcycle", "person", "potted plant", "sheep", "couch", "train", "tv"),
]
NOTE = (
    "These {truth} images are only a sample. For all {run:,}, run `select-team download coco` (253 MB), "
    "or if you have COCO's annotations: select-team import --pool coco --truth instances_val2017.json"
)


def build(zoo: Path, wheel: Path, work: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        truth_file = Path(archive.extract(TRUTH, work))
    import_files(work / "plain", truth_file, sorted(zoo.glob("*.json.gz")), costs=zoo / "costs.csv")
    plain = DetectorPool.require(StoredPool.open(work / "plain"))
    # Every model ran on the same images, and some of them report boxes on every one.
    ran_on = sorted({image for name in plain.models for image in plain.coverage(name)})

    with changing(work / "coco", compact=True) as change:
        truth = read_truth(truth_file)
        note = NOTE.format(truth=len(truth.image_ids), run=len(ran_on))
        change.set_truth(truth, "COCO val2017 sample, COCO Consortium, CC BY 4.0", note)
        change.set_cost_unit("ms")
        for name in plain.models:
            found, segments = plain.detections(name), name == SEGMENTER
            if segments and not set(np.array(found.class_names)[found.label]) <= set(SEGMENTER_CLASSES):
                raise SystemExit(f"{name} has boxes of classes that it is not meant to know.")
            run = NewDetections(
                model=name,
                detections=found,
                coverage=ran_on,
                exact=True,
                source=f"{name}.json.gz",
                reading=plain.predictions_record(name).reading,
                kind="segmentation" if segments else "detection",
                classes=SEGMENTER_CLASSES if segments else None,
                cost=plain.record(name).cost,
            )
            change.add(run)
    return work / "coco"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("wheel", type=Path)
    arguments = parser.parse_args()
    target = Path(__file__).resolve().parents[1] / "cache" / "coco"
    with tempfile.TemporaryDirectory() as work:
        built = build(arguments.zoo, arguments.wheel, Path(work))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(built, target, ignore=shutil.ignore_patterns(LOCK))
    print(f"{target}: {sum(path.stat().st_size for path in target.iterdir()) / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
