#!/bin/bash
MODEL=meta-llama/Llama-3.3-70B-Instruct
vllm serve $MODEL \
    --tensor-parallel-size 4 \
    --max-model-len 32K --max-num-seqs=128 \
    --kv-cache-dtype fp8_e4m3 --port 8000
