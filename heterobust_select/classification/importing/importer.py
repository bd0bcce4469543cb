"""From a truth's and classifiers' files to what a pool stores."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ...data.errors import InputError
from ...data.names import spelled_alike
from ...data.options import MIN_PIXELS
from ...data.progress import Progress
from ...files.paths import ARRAY_SUFFIXES, suffix, walk
from ...files.roles import BOX_PARTS, ColumnRoles
from ...importing.importer import Importer, ImportOptions, NewTruth, ReadModel, read_ran_on, source_of
from ...pool.manifest import CLEAN
from ...pool.stored import StoredPool
from ...pool.writing import Change
from ..data import refuse_box_options
from ..formats.outputs import Arrays, ClassInput, class_inputs, named_outputs
from ..formats.table import Evidence, RawOutputs, table_outputs
from ..formats.truth import RawLabels, build_class_truth, is_class_truth, numbers_of, read_raw_labels
from ..storage import ClassifierPool, NewOutputs, OutputsRecord
from .infer import ClassifierReader
from .numbering import ClassMatcher


class ClassifierImporter(Importer):
    def __init__(self, options: ImportOptions, models: Any = ()) -> None:
        refuse_box_options(
            box_format=options.box_format,
            normalized=options.normalized is not None,
            sizes=options.sizes is not None,
            knows=options.knows,
            min_pixels=options.min_pixels != MIN_PIXELS,
            background=options.background is not None,
            resized=options.resized,
            fuse_overlaps=options.fuse_overlaps,
            ignore_flag=options.ignore_flag,
            shape=options.shape,
            angle=options.angle,
        )
        # A table by itself has one column for each model.
        super().__init__(options, {"model": models} if hasattr(models, "columns") else models)
        self._raw_truth: RawLabels | None = None
        if self.roles.has(*BOX_PARTS):
            raise InputError("--columns names a box's parts, and classifiers give none. Leave them out.")

    recognises = staticmethod(is_class_truth)

    @staticmethod
    def images_of(truth: Path) -> tuple[Path, Iterable[Path]] | None:
        return (truth, walk(truth)) if truth.is_dir() and is_class_truth(truth) else None

    @staticmethod
    def is_one_input(paths: list[str]) -> bool:
        return all(suffix(path) in ARRAY_SUFFIXES for path in paths)

    @staticmethod
    def describe(record: OutputsRecord) -> str:
        return record.classifier.describe()

    def inputs_of(self, given: Any, what: str) -> list[ClassInput]:
        return class_inputs(given, what)

    def check(self, pool: str, before: StoredPool | None, has_truth: bool) -> None:
        if not self.inputs and (self.options.ran_on is not None or self.options.condition != CLEAN):
            raise InputError("--ran-on and --condition describe a model's outputs. Give their files too.")

    def truth_among_inputs(self) -> ClassInput | None:
        """A single table that starts a pool has the true labels beside the models'."""
        given = [one for sources in self.inputs.values() for one in sources]
        if len(given) == 1 and isinstance(given[0], str) and is_class_truth(given[0], self.roles):
            table = read_raw_labels(given[0], self.roles).table
            if table and table_outputs(table, Evidence(lambda _: True), beside_truth=True):
                return given[0]
        return None

    def read_truth(self, given: Any) -> NewTruth:
        """With models, ``class_names`` are theirs, and serve only a truth that lacks names."""
        (source,) = class_inputs(given, "truth", is_truth=True)
        raw = self._raw_truth = read_raw_labels(source, self.roles)
        is_bare = numbers_of(raw.labels) is not None and not raw.names
        try:
            truth = build_class_truth(raw, self.class_names if is_bare or not self.inputs else None)
        except InputError:  # It may lack the classes that they list.
            truth = build_class_truth(raw, self.class_names)
        words = (label for label in raw.labels if len(label) > 1)  # Letters often differ in case alone.
        raw.notes.notices += [f"The truth: {text}" for text in spelled_alike(words)]
        return NewTruth(truth, _class_source([source]), raw.notes)

    def read_models(self, change: Change, progress: Progress) -> Iterator[ReadModel]:
        truth, options = change.pool.imported_truth, self.options
        ran_on = read_ran_on(truth, options.ran_on, self.roles)
        reader = ClassifierReader(
            ClassMatcher(truth, forced=options.labels),
            options.condition,
            ran_on if isinstance(ran_on, list) else None,
            self.class_names if self.inputs else None,
            options.format,
            options.score_scale,
        )
        names = set()
        for name, raw, source in self._models(change.pool, reader, progress):
            pool = ClassifierPool.require(change.pool)
            names.add(name)
            read = self._read(pool, reader, name, raw, source)
            yield read._replace(replaces=self._came_with_truth(pool, name, source))
        if self._raw_truth:
            notes = self._raw_truth.notes
            skipped = notes.skipped.pop("columns", [])
            notes.skip("columns", [heading for heading in skipped if heading not in names])

    def _models(
        self, pool: StoredPool, reader: ClassifierReader, progress: Progress
    ) -> Iterator[tuple[str, RawOutputs, str]]:
        """Each model's name, outputs and source. Without inputs, a new pool takes those of its truth."""
        known = Evidence(reader.is_class, self.roles, reader.has_images, reader.agreement)
        if not self.inputs and self._raw_truth and self._raw_truth.table and not pool.models:
            columns = table_outputs(self._raw_truth.table, known, beside_truth=True)
            # A single further column is more often a coarser label than a model.
            for raw in columns if len(columns) > 1 else ():
                yield str(raw.name), raw, pool.manifest.truth.source
        for name, sources in self.inputs.items():
            progress.advance()
            own = known
            if self.options.condition != CLEAN and not self.roles and name in pool.models_under(CLEAN):
                clean = ClassifierPool.require(pool).class_reading(name)
                own = known._replace(roles=ColumnRoles.recorded(clean.columns))
            for model, raw in named_outputs(name, sources, own):
                yield model, raw, _class_source(sources)

    def _read(
        self, pool: ClassifierPool, reader: ClassifierReader, name: str, raw: RawOutputs, source: str
    ) -> ReadModel:
        reader = replace(reader, matcher=replace(reader.matcher, others=pool.other_classes))
        if self.options.condition == CLEAN or name not in pool.models_under(CLEAN):
            return reader.read(name, raw, source)
        clean = pool.class_reading(name)
        read = reader.like(clean, raw).read(name, raw, source)
        if (kind := cast(NewOutputs, read.predictions).reading.kind) != clean.kind:
            raise InputError(
                f"{raw.location} holds {kind}, but '{name}' gives {clean.kind} on clean images, and is "
                "calibrated on those. Export both in one form."
            )
        return read

    def _came_with_truth(self, pool: StoredPool, name: str, source: str) -> bool:
        """Whether the model was taken from the truth's own file, which is now given again."""
        run = pool.record(name).runs.get(self.options.condition) if name in pool.models else None
        is_truths_file = source == pool.manifest.truth.source and source not in ("array", "DataFrame")
        return is_truths_file and run is not None and run.source == source


def _class_source(inputs: Iterable[ClassInput]) -> str:
    return ", ".join("array" if isinstance(given, Arrays) else source_of([given]) for given in inputs)
