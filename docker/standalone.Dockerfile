# `kostal serve` alone. From the repository's root, with TARGET one of cpu, cuda and openrecon:
#   docker build -f docker/standalone.Dockerfile --target TARGET -t kostal .
# openrecon also takes --build-arg OPENRECON_LABEL="$(base64 -w0 docker/openrecon.json)".
FROM python:3.11-slim AS base
COPY . /tmp/kostal
# The warm-up compiles the kernels, so that a container is ready sooner.
RUN pip install --no-cache-dir /tmp/kostal \
    && python -c "from kostal.streams import server; server.warm_up(server.Service())" \
    && rm -r /tmp/kostal \
    && useradd --create-home --uid 1000 kostal
EXPOSE 9002
CMD ["kostal", "serve", "--host", "0.0.0.0", "--port", "9002"]

FROM base AS cuda
# CUDA and cuDNN come as wheels; the driver comes from the host.
# They must suit the onnxruntime-gpu installed above, so its own pins apply.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "onnxruntime-gpu[cuda,cudnn]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

# OpenRecon runs its containers as root, and offers no CUDA that ONNX Runtime still supports.
FROM base AS openrecon
ARG OPENRECON_LABEL
RUN test -n "${OPENRECON_LABEL}"
# hadolint ignore=DL3048
LABEL "com.siemens-healthineers.magneticresonance.openrecon.metadata:1.1.0"="${OPENRECON_LABEL}"
CMD ["kostal", "serve", "--host", "0.0.0.0", "--port", "9002", "--set", "ImageFinish.pixel_type=uint16"]

FROM base AS cpu
USER 1000
