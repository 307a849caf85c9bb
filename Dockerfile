# Targets: service (the API and the workers), triton, trainer and reference.
# BASE is any Debian with Python 3.11 as `python`.
ARG BASE=python:3.11.16-slim-bookworm

FROM ${BASE} AS base
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    ORT_DISABLE_TELEMETRY=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=1
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home gaitway \
    && install -d -o gaitway -g gaitway -m 700 /data /ledger /backups

# The libraries come first, through an empty package, so that a change of our code does not fetch them again.
FROM base AS libraries
WORKDIR /source
COPY pyproject.toml constraints.txt LICENSE* NOTICE* ./
RUN mkdir -p service/gaitway models/gaitway_models \
    && touch README.md service/gaitway/__init__.py models/gaitway_models/__init__.py \
    && python -m venv /opt/venv \
    && pip install --constraint constraints.txt ".[stack]"

FROM libraries AS package
COPY . .
RUN pip install --no-deps --target /opt/gaitway . \
    && PYTHONPATH=/opt/gaitway python -m gaitway_models.extraction.model_files /opt/pose-models

# NVIDIA's wheel holds a Triton server with the Python backend alone, which is all that the encoder uses.
# Under NumPy 2 that backend returns empty tensors.
FROM base AS triton-libraries
ARG ONNXRUNTIME=onnxruntime
COPY constraints.txt /tmp/
RUN sed -i -E '/^(numpy|ml.dtypes)==/d; s/^onnxruntime(==.*)/&\nonnxruntime-gpu\1/' /tmp/constraints.txt \
    && python -m venv /opt/venv \
    && pip install --constraint /tmp/constraints.txt numpy==1.26.4 onnx pydantic "$ONNXRUNTIME" \
    && pip install --no-deps --target /tmp/wheel nvidia-pytriton==0.7.0 \
    && cp /tmp/wheel/pytriton/tritonserver/python_backend_stubs/3.11/* /tmp/wheel/pytriton/tritonserver/backends/python/ \
    && mv /tmp/wheel /opt/pytriton

FROM base AS triton
COPY --from=triton-libraries /opt/venv /opt/venv
COPY --from=triton-libraries /opt/pytriton /opt/pytriton
COPY --from=package /opt/gaitway /opt/venv/lib/python3.11/site-packages
RUN ln -s /opt/pytriton/pytriton/tritonserver /opt/tritonserver && mkdir /models
USER 10001:10001
EXPOSE 8000 8001 8002
ENTRYPOINT ["/opt/tritonserver/bin/tritonserver", "--backend-directory=/opt/tritonserver/backends"]

FROM libraries AS trainer-libraries
RUN pip install --constraint constraints.txt ".[train]"

# The root is read-only under compose, so caches go to /tmp.
FROM base AS program
COPY --from=package /opt/pose-models /opt/pose-models
ENV GAITWAY_POSE_MODELS=/opt/pose-models XDG_CACHE_HOME=/tmp/cache MPLCONFIGDIR=/tmp/matplotlib
ENTRYPOINT ["gaitway"]

FROM program AS trainer
COPY --from=trainer-libraries /opt/venv /opt/venv
COPY --from=package /opt/gaitway /opt/venv/lib/python3.11/site-packages
USER 10001:10001

# ROMP is compiled from source, and SAM 3D Body is not a package.
FROM trainer-libraries AS reference-libraries
RUN apt-get update && apt-get install -y --no-install-recommends g++ git \
    && pip install --constraint constraints.txt ".[reference]" \
    && pip install --no-deps --no-build-isolation simple_romp==1.1.4 \
    && git clone https://github.com/facebookresearch/sam-3d-body /opt/sam-3d-body \
    && git -C /opt/sam-3d-body checkout b5c765a \
    && rm -rf /opt/sam-3d-body/.git

# The trainer with the reference extractor, also for workers. The gated weights are never in an image.
FROM program AS reference
COPY --from=reference-libraries /opt/venv /opt/venv
COPY --from=reference-libraries /opt/sam-3d-body /opt/sam-3d-body
COPY --from=package /opt/gaitway /opt/venv/lib/python3.11/site-packages
ENV PYTHONPATH=/opt/sam-3d-body
USER 10001:10001

FROM program AS service
COPY --from=libraries /opt/venv /opt/venv
COPY --from=package /opt/gaitway /opt/venv/lib/python3.11/site-packages
ENV GAITWAY_DATA=/data GAITWAY_LEDGER=/ledger
USER 10001:10001
EXPOSE 8000 50051
CMD ["serve", "--host", "0.0.0.0"]
