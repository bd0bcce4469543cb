"""What a service hands a team: bytes, open files and a camera's frames."""

import io
import threading
from itertools import count, islice

import numpy as np
import pytest

from heterobust_select import InputError
from tests.helpers.chosen_teams import team_chooser
from tests.helpers.scenarios import KINDS, SCENARIOS, SIDE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    return team_chooser(tmp_path_factory)


class TestService:
    def test_bytes_and_open_files_are_images(self, chosen):
        own = chosen("detection")
        path = own.images / f"{own.scenario.images[3]}.png"
        content, wanted = path.read_bytes(), own.team.predict(path, threshold=0).boxes
        with path.open("rb") as file:
            for given in (content, bytearray(content), memoryview(content), io.BytesIO(content), file):
                assert len(wanted) and np.array_equal(own.team.predict(given, threshold=0).boxes, wanted)
            with pytest.raises(InputError, match=r"seek\(0\)"):
                own.team.predict(file)
        with path.open() as text:
            for given, words in (
                (text, "'rb'"),
                (file, "'rb'"),
                (b"<html>", "not an image"),
                (content[:60], "damaged"),
            ):
                with pytest.raises(InputError, match=words):
                    own.team.predict(given)
        assert len(own.team.predict([content, path])) == 2

    @pytest.mark.parametrize("kind", KINDS)
    @pytest.mark.parametrize("task", SCENARIOS)
    def test_an_endless_camera_is_asked_for_one_frame_at_a_time(self, chosen, task, kind):
        own, asked, frame = chosen(task, kind), [], np.zeros((SIDE, SIDE, 3), np.uint8)

        def camera():
            for number in count():
                asked.append(threading.get_ident())
                frame[..., 0] = number
                yield frame

        wanted = own.team.predict([own.images / f"{image}.png" for image in own.scenario.images[:12]])
        for number, fused in islice(own.team.predict_each(camera()), 12):
            assert asked == [threading.get_ident()] * (number + 1) and fused.names == wanted[number].names
        thinned = list(islice(own.team.predict_each(camera(), step=3, batch_size=2), 4))
        assert [(number, fused.names) for number, fused in thinned] == [
            (i, wanted[i].names) for i in (0, 3, 6, 9)
        ]
