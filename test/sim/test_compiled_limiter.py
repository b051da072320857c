import numpy as np

from kemo_ros.control.limiter import Limiter
from kemo_ros.robot import Robot
from kemo_ros.sim.compiled_limiter import CompiledLimiter


def test_lockstep_sends_the_commands_of_the_live_controller():
    robot, rng = Robot.load(), np.random.default_rng(0)
    live, compiled, before = Limiter(robot, robot.home), CompiledLimiter(robot, robot.home), robot.home
    for tick in range(600):
        target = before + rng.normal(0.0, 0.01, 14) if tick % 200 else rng.uniform(-4.0, 4.0, 14)
        for limiter in (live, compiled):
            limiter.follow(before, target, 1 / 240, speed=0.7)
        np.testing.assert_allclose(compiled.position, live.position, rtol=0, atol=1e-12)
        before = target
