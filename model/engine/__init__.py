"""From a scenario to its report.

    program.py     compiles a job: its memory, work and messages, knowing no placement
    traffic.py     routes those messages on a placement, and patches the routes when ranks move
    simulation.py  plays a pipeline's schedule out
    timing.py      puts the two together as a step
    deployment.py  for serving, finds the batch that a load gives, and joins the two pools (`handover.py`)
    evaluator.py   does that for every job, lets them contend for links and GPUs, and owns the caches
    report.py      the frozen result

The other files each work out one part of a report when it is asked for.
"""
