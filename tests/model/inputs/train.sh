#!/bin/bash
TP=${TP:-2}
LAYERS=$((4 * 6))
MODEL=(--num-layers $LAYERS --hidden-size 2048 --num-attention-heads 16 --vocab-size 50304)
torchrun --nproc_per_node 8 --nnodes 2 pretrain_gpt.py "${MODEL[@]}" \
    --seq-length 2048 --max-position-embeddings 2048 --bf16 \
    --tensor-model-parallel-size $TP --pipeline-model-parallel-size 2 \
    --micro-batch-size 2 --global-batch-size 64 --save $(touch was-run)
