#!/bin/sh
# Puts llama.cpp's server and SmolLM2-135M-Instruct in .cache/, once. Needs micromamba.
set -eu
cd "$(dirname "$0")/../.."
mkdir -p .cache
if [ ! -x .cache/llama/bin/llama-server ]; then
    command -v micromamba >/dev/null || { echo "Install micromamba, then run this again." >&2; exit 5; }
    micromamba create --quiet --yes --prefix "$PWD/.cache/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi
if [ ! -f .cache/smollm2.gguf ]; then
    .venv/bin/python -m venv .cache/convert
    .cache/convert/bin/pip install --quiet huggingface_hub gguf numpy
    .cache/convert/bin/python -c "
from huggingface_hub import snapshot_download
snapshot_download('HuggingFaceTB/SmolLM2-135M-Instruct', local_dir='.cache/smollm2',
                  allow_patterns=['*.json', 'model.safetensors', 'merges.txt'])"
    .cache/convert/bin/python tests/real_model/to_gguf.py .cache/smollm2 .cache/draft.gguf
    mv .cache/draft.gguf .cache/smollm2.gguf
fi
