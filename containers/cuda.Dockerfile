# The default image for `limits.gpus`: the CUDA runtime, sh, Python 3.12, numpy and SciPy.
ARG BASE=nvidia/cuda:12.8.1-runtime-ubuntu24.04

FROM ${BASE} AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 python3-venv ca-certificates \
    && rm -rf /var/lib/apt/lists/*

# A stage of its own, so that a private index's address and certificates stay out of the image.
FROM system AS packages
LABEL goalrun.scaffold=true
ARG PIP_INDEX_URL
ARG PIP_CERT
COPY . /context
RUN python3 -m venv /opt/python \
    && /opt/python/bin/pip install --no-cache-dir --only-binary :all: -r /context/requirements.txt

FROM system
COPY --from=packages /opt/python /opt/python
ENV PATH=/opt/python/bin:$PATH
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
