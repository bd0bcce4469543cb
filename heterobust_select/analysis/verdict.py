"""The verdict: one instruction, and the reasons for it. It follows from a report's records alone.

Held-out figures can change which choice it says to run. They never change ``recommended`` or a team file.
"""

from typing import NamedTuple

from ..data.errors import count
from ..scoring.metric import metric_named
from ..scoring.task import OperatingPoint
from .figures import Estimate, cost_or_size, has_costs, is_held_out, lead_text, team_cost, unit
from .result import CHOICE_LETTERS, OtherChoice, Report, TeamInUse, TeamRow, team_file_of

IN_USE = "in use"
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class Choice(NamedTuple):
    """A team to run, under a letter. The team ``IN_USE``, and a model that was not offered, have no file."""

    label: str
    row: TeamRow
    point: OperatingPoint | None = None
    file: str | None = None

    @property
    def called(self) -> str:
        """In a sentence."""
        return self.label if self.file else "the team in use" if self.label else self.row.name


class Instruction(NamedTuple):
    """Its words come before and after the name of the ``choice``."""

    choice: Choice
    caveat: str
    verb: str
    ending: str

    @property
    def text(self) -> str:
        return f"{self.caveat} {self.verb} {self.choice.row.name}{self.ending}".lstrip()


def offered(report: Report) -> list[Choice]:
    """The recommendation, its alternatives, and the team in use."""
    result = [Choice(CHOICE_LETTERS[0], report.recommended, report.operating_point, team_file_of(0))]
    for letter, row in zip(CHOICE_LETTERS[1:], report.alternatives, strict=False):
        result.append(Choice(letter, row, row.operating_point, row.team_file))
    if report.against:
        result.append(Choice(IN_USE, report.against, report.against.operating_point))
    return result


def is_best_single(report: Report, row: TeamRow) -> bool:
    return row.members == report.baselines["best_single"].members


def gain(report: Report, row: TeamRow) -> Estimate | None:
    """Over the best single model, on images that the choice never saw. None if that was not measured."""
    if row.gain is not None:
        return Estimate(row.gain, row.gain_low, row.gain_high)
    if row is report.recommended and not is_best_single(report, row):
        return _cross_validated(report)
    return None


def _cross_validated(report: Report) -> Estimate | None:
    return Estimate(report.cv.gain, report.cv.gain_low, report.cv.gain_high) if report.cv else None


def lead(report: Report, team: TeamRow, other: TeamRow) -> Estimate | None:
    """On held-out images. Only a lead over the recommendation or the best single model has an interval."""
    if team.gain is None or other.gain is None:
        return None
    for ahead, behind in ((team, other), (other, team)):
        if ahead is report.recommended and isinstance(behind, OtherChoice) and behind.lead is not None:
            found = Estimate(behind.lead, behind.lead_low, behind.lead_high)
        elif is_best_single(report, behind) and ahead.gain is not None:
            found = Estimate(ahead.gain, ahead.gain_low, ahead.gain_high)
        else:
            continue
        return found if ahead is team else found.reversed()
    return Estimate(team.gain - other.gain)


def _beats(report: Report, team: TeamRow, other: TeamRow) -> bool:
    found = lead(report, team, other)
    return found is not None and found.is_ahead


def _gains_nothing(report: Report, row: TeamRow) -> bool:
    found = gain(report, row)
    return found is not None and found.value <= 0


def _to_run(report: Report) -> Choice:
    """The recommendation, unless it gains nothing or another choice is better beyond doubt.

    A gain that is positive but unproven is still taken: falling back on one model costs more on average.
    """
    first, *others = offered(report)
    single = report.baselines["best_single"]
    if is_best_single(report, first.row) or not _gains_nothing(report, first.row):
        default = first
    else:
        alone = (choice for choice in others if choice.file and is_best_single(report, choice.row))
        default = next(alone, Choice("", single))
    better = [
        choice
        for choice in others
        if _is_eligible(choice.row)
        and not _gains_nothing(report, choice.row)
        and (_beats(report, choice.row, first.row) or _beats(report, choice.row, default.row))
    ]
    return max(better, key=lambda choice: choice.row.gain or 0, default=default)


def _is_eligible(row: TeamRow) -> bool:
    return not isinstance(row, TeamInUse) or (row.meets_constraints and row.fitted_on_holdout == 0)


def _is_proven(report: Report, row: TeamRow) -> bool:
    """Cross-validation also counts for the recommendation."""
    figures = [gain(report, row), _cross_validated(report) if row is report.recommended else None]
    return not is_best_single(report, row) and any(found and found.is_ahead for found in figures)


def instruction(report: Report) -> Instruction:
    choice = _to_run(report)
    verb = "Keep running" if choice.label == IN_USE else "Run"
    ending = " alone" if len(choice.row.members) == 1 else ""
    if _is_proven(report, choice.row):
        return Instruction(choice, "", verb, ending)
    another_has_one = any(other.file and _is_proven(report, other.row) for other in offered(report)[1:])
    which = f" for {choice.called}" if another_has_one else ""
    caveat = f"No gain over {_one_model(report)} can be shown{which}."
    return Instruction(choice, caveat, verb if ending else f"Still, {verb.lower()}", ending)


def verdict(report: Report, why_no_interval: str | None = None) -> list[str]:
    """The first line starts with the ``instruction``."""
    told = instruction(report)
    choice = told.choice
    first = [
        f"{told.text}.",
        _what_it_is(report, choice.row),
        _against_single(report, choice),
        "" if is_best_single(report, report.recommended) else why_no_interval,
        _second_figure(report, choice),
    ]
    lines = [
        " ".join(filter(None, first)),
        _which_file(report, choice),
        _next_cheaper(report, choice),
        _against_best_models(report),
    ]
    return list(filter(None, lines))


def has_views(report: Report) -> bool:
    return any(model.view for model in report.models)


def _one_model(report: Report) -> str:
    return "one plain model" if has_views(report) else "one model"


def makeup(report: Report, row: TeamRow) -> str:
    """Such as ``one model, three views``, where the plain view counts as one. Empty without a view."""
    members = [model for model in report.models if model.name in row.members]
    if not any(model.view for model in members):
        return ""
    models = len({model.base or model.name for model in members})
    return f"{_in_words(models, 'model')}, {_in_words(len(members), 'view')}"


def _in_words(number: int, noun: str) -> str:
    figure, nouns = count(number, noun).split()
    return f"{_NUMBERS[number - 1] if number <= len(_NUMBERS) else figure} {nouns}"


def _what_it_is(report: Report, row: TeamRow) -> str:
    return f"That is {words}." if (words := makeup(report, row)) else ""


def _single_in_words(report: Report) -> str:
    single, sign = report.baselines["best_single"], metric_named(report.metric).sign
    plain = [model for model in report.models if not model.view]
    if [model.name for model in plain] == single.members:
        return f"{single.name} as it runs today"
    within = ""
    if any(sign * (model.value - single.value) > 0 for model in plain or report.models):
        within = " that is allowed" if report.settings["require"] else " within the cost limit"
    kind = "plain" if plain and has_views(report) else "single"
    return f"the best {kind} model{within}, {single.name}"


def _against_single(report: Report, choice: Choice) -> str:
    """The gain of the team to run. Where one model is to be run, that of the team that it replaces."""
    if is_best_single(report, report.recommended) and is_best_single(report, choice.row):
        if not report.evaluations:
            return "No team was scored within the constraints."
        by_chance = " by more than chance" if any(row.within_chance for row in report.shortlist) else ""
        return f"No team beats {choice.row.name} on the selection images{by_chance}."
    is_replaced = is_best_single(report, choice.row)
    row = report.recommended if is_replaced else choice.row
    team = f"choice A, {row.name}," if is_replaced else "this model" if not row.fusion else "this team"
    single, found = _single_in_words(report), gain(report, row)
    if found is None:
        remedy = "" if report.settings["paper"] else " --cv 5 estimates the gain on new images."
        return (
            f"Against {single}, {team} scores {lead_text(report, Estimate(row.selection_gain))}. "
            f"That is in-sample: the team was chosen on these images, which flatters it.{remedy}"
        )
    figure = lead_text(report, found)
    if report.cv and not is_held_out(report):
        said = (
            f"On images that it never saw, choosing a team scores {figure} against choosing "
            f"{_one_model(report)}. That is by {report.cv.folds}-fold cross-validation of the whole choice."
        )
    elif found.is_ahead:
        said = f"On held-out images {team} beats {single}, by {figure}."
    else:
        said = f"On held-out images {team} scores {figure} against {single}."
    if is_replaced or _is_proven(report, row):
        return said
    return f"{said} A gain is likelier than a loss, so the team is the better bet."


def _second_figure(report: Report, choice: Choice) -> str:
    """Cross-validation, where it is not the first."""
    found = _cross_validated(report)
    if not (found and report.cv and (is_held_out(report) or is_best_single(report, report.recommended))):
        return ""
    said = (
        f"By {report.cv.folds}-fold cross-validation, the whole choice scores {lead_text(report, found)} "
        f"against choosing {_one_model(report)}."
    )
    if (found.value > 0) != is_best_single(report, choice.row):
        return said
    return f"{said} That figure is of other folds' choices too, so it does not decide."


def _which_file(report: Report, choice: Choice) -> str:
    """Nothing where the recommendation is to be run."""
    first = report.recommended
    if choice.row is first:
        return ""
    said = []
    if _beats(report, choice.row, first) and not is_best_single(report, choice.row):
        found = lead(report, choice.row, first)
        assert found
        said.append(f"It also beats choice A, {first.name}, by {lead_text(report, found)}.")
    if choice.file:
        said.append(f"The file to run is {choice.file}, choice {choice.label}.")
    elif not choice.label:
        said.append(f"{choice.row.name} has no team file: use its own output.")
    said.append("team.json holds choice A, the team that the selection images chose.")
    required = report.settings["require"]
    if isinstance(required, list) and not set(required) <= set(choice.row.members):
        said.append("If --require must hold, take that.")
    return " ".join(said)


def _saving(report: Report, cheaper: TeamRow, row: TeamRow) -> str | None:
    """What the one costs in place of the other. None if it saves nothing: on average, at worst or in size."""
    mean, other_mean = (cost_or_size(report, team) or 0 for team in (row, cheaper))
    costs_less = other_mean < mean or (cheaper.worst_cost or other_mean) < (row.worst_cost or mean)
    if costs_less and (has_costs(report) or cheaper.stages or row.stages):
        return f"a cost of {team_cost(report, cheaper)} in place of {team_cost(report, row)}"
    if other_mean <= mean and len(cheaper.members) < len(row.members):
        noun = "view" if has_views(report) else "model"
        return f"running {count(len(cheaper.members), noun)} in place of {len(row.members)}"
    return None


def _next_cheaper(report: Report, choice: Choice) -> str:
    with_files = [other for other in offered(report) if other.file]
    later = with_files[with_files.index(choice) + 1 :] if choice.file else with_files
    for other in later:
        if saving := _saving(report, other.row, choice.row):
            break
    else:
        return ""
    take = f"Take choice {other.label}, {other.row.name} ({other.file}),"
    found = lead(report, other.row, choice.row)
    if found is None and other.row.selection_gain > choice.row.selection_gain:
        higher = f"{other.label} scores higher in-sample, but that may be chance"
        return f"{take} if {saving} matters to you: {higher}."
    if found is None:
        return f"{take} only if {saving} matters more to you than {unit(report)}."
    measured = f"on held-out images {other.label} scores {lead_text(report, found)} against {choice.called}"
    if found.is_within_chance or found.value >= 0:
        return f"{take} if {saving} matters to you: {measured}{_chance(found)}."
    return f"{take} only if {saving} is worth the loss: {measured}."


def _chance(found: Estimate) -> str:
    return ", which chance can explain" if found.is_within_chance else ""


def _against_best_models(report: Report) -> str:
    """What the search added over the team that one would pick without it."""
    over, first = report.over_top_k, report.recommended
    if over is None or len(over.members) < 2:
        return ""
    limited = report.settings["require"] or report.settings["max_cost"] is not None
    kind = "views" if has_views(report) else "models"
    best = f"the {len(over.members)} best single {kind}{' that the constraints allow' if limited else ''}"
    if over.members == first.members and not first.stages:
        return f"Choice A is simply {best}: the search found nothing better beyond chance."
    best += f" ({' + '.join(over.members)})"
    if over.lead is None:
        figure = lead_text(report, Estimate(over.selection_lead))
        return f"Over {best}, the search added {figure} in-sample. Expect less on new images."
    found = Estimate(over.lead, over.lead_low, over.lead_high)
    if found.value < 0:
        figure = lead_text(report, found.reversed())
        return (
            f"The search added nothing on held-out images: {best} lead choice A by {figure}{_chance(found)}."
        )
    return f"Over {best}, the search added {lead_text(report, found)} on held-out images{_chance(found)}."
