# Gadgetron with the pipelines installed. From the repository's root:
#   docker build -f docker/gadgetron.Dockerfile -t kostal-gadgetron .
ARG BASE=ghcr.io/gadgetron/gadgetron/ubuntu22.04_rt_nocuda:latest
FROM ${BASE}
ARG CONDA_PREFIX=/opt/conda/envs/gadgetron

USER 0
COPY . /tmp/kostal
# An environment of our own: Gadgetron's holds an onnxruntime that clashes with ours.
RUN "${CONDA_PREFIX}/bin/python" -m venv /opt/kostal \
    && /opt/kostal/bin/pip install --no-cache-dir /tmp/kostal \
    && /opt/kostal/bin/kostal install --gadgetron-home "${CONDA_PREFIX}" --python /opt/kostal/bin/python \
    && chown -R 1000 /opt/kostal \
    && rm -r /tmp/kostal
COPY --chmod=755 docker/gadgetron-entrypoint.sh /opt/kostal/entrypoint.sh

USER 1000
EXPOSE 9002
ENTRYPOINT ["/tini", "--", "/opt/kostal/entrypoint.sh"]
