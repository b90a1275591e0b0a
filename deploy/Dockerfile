# One image for each service:
#   docker build -f deploy/Dockerfile --build-arg STAGE=scorer -t watershed/scorer:0.1.0 .
# STAGE is an extra of the package: a stage, `coordinator`, or `marker` for `watershed serve-marker`.
# The base needs Python 3.11 or later, with venv, and openssl. Decoding on a CPU is faster if it has libgomp.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
ARG STAGE
COPY requirements.lock /src/
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir --constraint /src/requirements.lock uv
COPY pyproject.toml README.md LICENSE /src/
COPY shared /src/shared
COPY services /src/services
RUN python3 -m venv --without-pip /opt/watershed \
    && /opt/uv/bin/uv pip install --no-cache --compile-bytecode --python /opt/watershed \
        --constraint /src/requirements.lock "/src[cluster,${STAGE:?Give --build-arg STAGE=NAME}]"

FROM ${BASE}
COPY --from=build /opt/watershed /opt/watershed
# A new named volume takes the owner of its folder in the image.
RUN install -d -o 10001 -g 10001 /mnt/scratch /mnt/models /mnt/exports
# The root file system is read-only, so caches go to /tmp.
ENV PATH=/opt/watershed/bin:$PATH HOME=/tmp USER=watershed NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
ENTRYPOINT ["watershed"]
