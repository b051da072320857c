import numpy as np
import pytest
from fakes.yam import wait_until

from kemo_ros.devices.interfaces import DeviceError


def test_it_floats_and_reports_its_joints_trigger_and_buttons(rig):
    arm = rig.leaders["left"]
    with rig.open("leader") as leader:
        assert (leader.read().positions[6], leader.read().buttons) == (1, (False, False))
        arm.buttons, arm.trigger, arm.position[:6] = [0, 1], 0.75, [0.1, 0.05, 0.1, 0.4, 0.5, 0.6]
        wait_until(lambda: np.allclose(leader.read().positions, [0.1, 0.05, 0.1, 0.4, 0.5, 0.6, 0.25]))
        assert leader.read().buttons == (False, True)
        assert not arm.kp.any()
    wait_until(lambda: rig.driver_state("leader") is None)


def test_closed_in_the_air_it_floats_until_it_is_laid_down(rig):
    arm = rig.leaders["left"]
    arm.position[1:3] = 1.0
    rig.open("leader").close()
    rig.open("leader").close()
    assert (arm.enables, rig.driver_state("leader")["parking"]) == (1, True)
    assert not arm.travelled.any()
    arm.position[1:3] = 0.02
    wait_until(lambda: rig.driver_state("leader") is None)


def test_a_missing_handle_is_an_error(rig):
    rig.leaders["left"].handle = 0
    with pytest.raises(DeviceError, match=r"leader left: .*No encoders found.*kemo doctor"):
        rig.open("leader")
