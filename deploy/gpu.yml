# Runs the encoder and the trainer on NVIDIA GPUs. It needs the NVIDIA Container Toolkit.
services:
  triton:
    build:
      args:
        ONNXRUNTIME: onnxruntime-gpu[cuda,cudnn]
    environment:
      GAITWAY_ENCODER_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, device_ids: ["${ENCODER_GPU:-0}"], capabilities: [gpu] }

  # So that `gaitway doctor` fails if the encoder is on the CPU after all.
  api:
    environment:
      GAITWAY_ENCODER_DEVICE: cuda
  worker:
    environment:
      GAITWAY_ENCODER_DEVICE: cuda

  trainer:
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
