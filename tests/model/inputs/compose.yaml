services:
  llm:
    image: lmsysorg/sglang:latest
    command: >
      python3 -m sglang.launch_server --model-path deepseek-ai/DeepSeek-R1
      --tp 16 --dp 4 --enable-dp-attention --ep-size 16 --max-running-requests 256
