"""The controller's own limiter, compiled. Its NumPy calls would otherwise cost more than the physics."""

import numba
from numba.extending import register_jitable

from kemo_ros.control.limiter import Limiter, follow_freely, propose, reachable

for _function in (propose, reachable):
    register_jitable(_function)


class CompiledLimiter(Limiter):
    _follow_freely = staticmethod(numba.njit(cache=True)(follow_freely))
