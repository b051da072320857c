import re

import cv2
import numpy as np
import pytest

from kemo_ros.devices.uvc.jpeg import decode

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), (128, 96))
JPEG = cv2.imencode(".jpg", PICTURE)[1].tobytes()
BODY, END = JPEG[:-2], JPEG[-2:]
# Webcams leave the standard Huffman tables out.
BARE = re.sub(rb"\xff\xc4.*?(?=\xff\xda)", b"", JPEG, count=1, flags=re.DOTALL)


def buffer(data):
    return np.frombuffer(data, np.uint8).reshape(1, -1)


@pytest.mark.parametrize("data", [JPEG, BARE, JPEG + bytes(99), BODY + bytes(40) + END], ids=range(4))
def test_frames_as_webcams_send_them_decode_as_in_opencv(data):
    np.testing.assert_array_equal(decode(buffer(data)), cv2.imdecode(buffer(JPEG), cv2.IMREAD_COLOR_RGB))


@pytest.mark.parametrize("data", [BODY[:2000], BODY[:2000] + END, BODY[:100], bytes(500)], ids=range(4))
def test_frames_that_lost_bytes_are_refused(data):
    assert decode(buffer(data)) is None
