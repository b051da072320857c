from kemo_ros.sim.live import LiveTask
from kemo_ros.sim.task import shared_task


def test_a_cue_plays_in_the_live_graph_and_the_leader_waits_for_it():
    live = LiveTask(shared_task("tapped-cup"), demonstrating=True)
    world, hand_seen = live.task.world, 0
    while not live.done:
        live.step()
        for tick in range(live.ticks_per_step):
            world.command(live.leader(tick))
            world.tick()
        hand_seen += world.position_m("hand")[2] > 0
    assert live.task.progress.success
    assert hand_seen == 30
