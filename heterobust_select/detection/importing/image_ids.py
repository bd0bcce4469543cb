"""One id for each image, across files that spell images differently and have no truth to agree on."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...data.errors import InputError
from ...data.names import AMBIGUOUS, image_key, image_suffix
from ...files.archives import stem

_OWN_IDS = "Give every image its own id or full path, the same in all files."


def same_image(a: str, b: str) -> bool:
    """Two spellings are of one image unless their names, folders or extensions contradict each other."""
    paths = (f"/{text}".replace("\\", "/").replace("/./", "/") for text in (a, b))
    folders = sorted((path.rpartition("/")[0] for path in paths), key=len)
    suffixes = {image_suffix(a), image_suffix(b)} - {""}
    named = len({image_key(text) for text in (a, b) if image_suffix(text)})
    return folders[1].endswith(folders[0]) and len(suffixes) < 2 and named < 2


def refuse_collisions(location: str, spellings: Sequence[str], found: np.ndarray) -> None:
    """``found`` holds each spelling's position in an ``ImageIndex``."""
    met: dict[int, list[str]] = {}
    for text, position in zip(spellings, found.tolist(), strict=True):
        if position == AMBIGUOUS:
            raise InputError(f"{location}: image '{text}' fits several images. {_OWN_IDS}")
        for other in met.setdefault(position, [])[:8] if position >= 0 else ():
            if not same_image(other, text):
                raise InputError(
                    f"{location}: images '{other}' and '{text}' would collide as one. {_OWN_IDS}"
                )
        met.setdefault(position, []).append(text)


def _group_by_folder(spellings: set[str], location: str) -> list[list[str]]:
    """Group spellings such as ``day/1.jpg``, ``night/1.jpg`` and ``data/day/1.jpg`` by their folders."""
    groups: list[list[str]] = []
    for text in sorted(spellings, key=lambda text: (-len(text), text)):
        fitting = [group for group in groups if same_image(group[0], text)]
        if len(fitting) > 1:
            both = f"'{fitting[0][0]}' and '{fitting[1][0]}'"
            raise InputError(f"{location}: image '{text}' fits both {both}. {_OWN_IDS}")
        if fitting:
            fitting[0].append(text)
        else:
            groups.append([text])
    return groups


def _by_key(spellings: Sequence[str]) -> dict[str, set[str]]:
    table = defaultdict(set)
    for text in spellings:
        table[image_key(text)].add(text)
    return table


def common_ids(
    files: Sequence[tuple[str, Sequence[str]]], listed: Sequence[str], keep: bool
) -> dict[str, str]:
    """The id to write for every spelling: the shortest that a file uses.

    Args:
        files: Each file's place and its spellings.
        listed: More images, which may have no detections.
        keep: ``listed`` holds ids to be written as they are, not the names of image files.
    """
    # Members may have seen one image under different folders. Folders count only where one file needs them.
    ambiguous = {
        key: location
        for location, spellings in [("--sizes", listed), *files]
        for key, texts in _by_key(spellings).items()
        if not all(same_image(a, b) for a, b in combinations(texts, 2))
    }
    used = {text for _, texts in files for text in texts}
    preferred = set(listed if keep else ())
    ids: dict[str, str] = {}
    silent = []
    for key, texts in _by_key([*used, *listed]).items():
        for group in _group_by_folder(texts, ambiguous[key]) if key in ambiguous else [list(texts)]:
            chosen = min(group, key=lambda text: (text not in preferred, text not in used, len(text), text))
            ids |= dict.fromkeys(group, chosen)
            if chosen not in used and not keep and key not in ambiguous:
                silent.append(chosen)
    # An image that only the folder names is spelled in the manner of the others.
    written = {ids[text] for text in used}
    if written and not any(map(image_suffix, written)):
        bare = all(text == image_key(text) for text in written)
        ids |= {text: image_key(text) if bare else stem(text) for text in silent}
    return ids
