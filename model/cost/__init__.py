"""The cost model: from the sizes in `workload/` to bytes and seconds. It is pure, and knows no placement.

Read it in this order.

    inputs.py             what every formula reads, and a rank's micro-batch
    precision.py          number formats, and the rates that a GPU reaches in them
    roofline.py           the time of one operation
    recomputation.py      what a backward pass works out again
    finetuning.py         LoRA's adapters
    compute.py            the time of a stage's layers, forward and backward

    parameters.py         what a rank holds and trains, and its share under ZeRO
    optimizer.py          gradients, the optimizer's state and its update
    activations.py        what a micro-batch saves for its backward pass
    memory.py             all that a rank keeps on its GPU, at the fullest moment
    kv_cache.py           the same in serving, and how many requests an engine has room for

    exchange.py           what a message is; then the messages of each kind of parallelism:
    tensor_parallel.py    sums of partial results, in every layer
    context_parallel.py   keys and values, in every attention layer
    expert_parallel.py    tokens, to their experts and back
    pipeline_parallel.py  activations, from stage to stage
    data_parallel.py      gradients and weights, among the replicas
    offload.py            whatever is kept on the host, to it and back

    site.py               what a step asks of the place where it runs
    training.py           a training step, assembled from all of the above
    serving.py            a prefill, a decode step, and the latency of a fixed batch
    queueing.py           the batch, latency and throughput that a load gives, in one pool or two

The time of one collective on a given set of links is in `network/algorithms.py`.

Each formula takes numbers for a report, arrays for the planner, and `Term`s for an explanation (`core/terms.py`). So a
choice that depends on a number is written with `where`, `minimum` or `maximum`, and `let` names a step for the reader.
"""
