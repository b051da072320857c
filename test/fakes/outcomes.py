"""Made-up outcomes of a task with four stages."""

from kemo_ros.evaluation.outcomes import Outcome, Setup


def outcomes(model, task, stages, first_seed=0, **more):
    """One for each number of stages done."""
    setup = Setup(**{"model": model, "model_digest": "0", "task": task, "stage_names": tuple("abcd")} | more)
    return [
        Outcome(setup=setup, seed=seed, stages=done, failure="" if done == 4 else f"stuck after {done}")
        for seed, done in enumerate(stages, first_seed)
    ]
