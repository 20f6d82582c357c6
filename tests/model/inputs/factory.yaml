model_name_or_path: meta-llama/Llama-3.3-70B-Instruct
stage: sft
finetuning_type: lora  # or full
lora_rank: 16
lora_target: all
template: llama3
cutoff_len: 2048
per_device_train_batch_size: 1
gradient_accumulation_steps: 8
bf16: true
