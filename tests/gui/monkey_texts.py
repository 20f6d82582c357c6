"""Texts for the monkey to paste. Each is made up on the spot, with degrees and times that `pick` chooses."""

HUB_NAMES = ["meta-llama/Llama-3.1-8B", "meta-llama/Llama-3.3-70B-Instruct", "Qwen/Qwen3-30B-A3B", "acme/unheard-of"]


def megatron_log(pick):
    tp, pp, dp = pick.choice([1, 2, 4]), pick.choice([1, 2]), pick.choice([2, 4])
    arguments = {
        "bf16": True,
        "global_batch_size": 8 * dp,
        "hidden_size": 2048,
        "micro_batch_size": pick.choice([1, 2]),
        "num_attention_heads": 16,
        "num_layers": pick.choice([12, 24]),
        "padded_vocab_size": 51200,
        "pipeline_model_parallel_size": pp,
        "seq_length": 2048,
        "tensor_model_parallel_size": tp,
        "world_size": tp * pp * dp,
    }
    step_ms = pick.choice([90, 700, 4000])
    return "\n".join(
        [
            "------------------------ arguments ------------------------",
            *(f"  {key + ' ':.<48} {value}" for key, value in arguments.items()),
            "-------------------- end of arguments ---------------------",
            *(f" iteration {n}/ 50 | elapsed time per iteration (ms): {step_ms + n:.1f} |" for n in range(1, 5)),
        ]
    )


def nccl_log(pick):
    """One ring over hosts of eight GPUs."""
    hosts = pick.choice([1, 2, 2, 3])
    ranks = 8 * hosts
    network, transport = pick.choice([("Socket", "NET/Socket/0"), ("IB", "NET/IB/0"), ("IB", "NET/IB/0/GDRDMA")])
    lines = []
    for host in range(hosts):
        first, before = 8 * host, (8 * host - 1) % ranks
        said = [
            f"Using network {network}",
            f"comm 0xb{host} rank {first} nRanks {ranks} nNodes {hosts} localRanks 8 localRank 0 MNNVL 0",
            f"Channel 00/0 : {first}[0] -> {first + 1}[1] via P2P/CUMEM",
        ]
        if host == 0:
            said.append(f"Channel 00/01 : {' '.join(map(str, range(ranks)))}")
        if hosts > 1:
            said.append(f"Channel 00/0 : {before}[7] -> {first}[0] [receive] via {transport}")
        lines += [f"tree{host}:40:41 [0] NCCL INFO {text}" for text in said]
    return "\n".join(lines)


def server_command(pick):
    model, tp, dp = pick.choice(HUB_NAMES), pick.choice([1, 2, 4, 8, "$1"]), pick.choice([1, 2])
    return pick.choice(
        [
            f"vllm serve {model} --tensor-parallel-size {tp} --data-parallel-size {dp} --max-num-seqs 48",
            f"vllm serve {model} -tp {tp} --quantization fp8 --gpu-memory-utilization 0.8 --enforce-eager",
            f"python -m sglang.launch_server --model-path {model} --tp {tp} --mem-fraction-static 0.85",
        ]
    )


def training_configuration(pick):
    model, micro_batch, zero = pick.choice(HUB_NAMES), pick.choice([1, 2]), pick.randrange(4)
    axolotl = [
        f"base_model: {model}",
        f"adapter: {pick.choice(['lora', 'qlora'])}",
        "lora_r: 8",
        "sequence_len: 1024",
        f"micro_batch_size: {micro_batch}",
        "gradient_accumulation_steps: 2",
    ]
    llama_factory = [
        f"model_name_or_path: {model}",
        "stage: sft",
        f"finetuning_type: {pick.choice(['lora', 'full'])}",
        "cutoff_len: 2048",
        f"per_device_train_batch_size: {micro_batch}",
    ]
    deepspeed = [f'{{"train_micro_batch_size_per_gpu": {micro_batch},', f'"zero_optimization": {{"stage": {zero}}}}}']
    megatron = [
        "torchrun --nproc_per_node $GPUS pretrain_gpt.py --num-layers 16 --hidden-size 1024 --num-attention-heads 8 \\",
        f"  --seq-length 1024 --micro-batch-size {micro_batch} --tensor-model-parallel-size {pick.choice([1, 2])}",
    ]
    return "\n".join(pick.choice([axolotl, llama_factory, deepspeed, megatron]))
