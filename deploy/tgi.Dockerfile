# Text Generation Inference for a non-root user:
#   docker build -f deploy/tgi.Dockerfile -t watershed/tgi:0.1.0 deploy
ARG BASE=ghcr.io/huggingface/text-generation-inference:3.3.5

FROM ${BASE}
# The base image's Python is under /root/.local/share/uv, and only root may traverse /root.
RUN chmod a+x /root
ENV HOME=/tmp USER=tgi
USER 10001:10001
# This fails the build if the user cannot start the server's Python.
RUN /usr/src/.venv/bin/python -c "import text_generation_server"
