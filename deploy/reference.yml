# The reference extractor, after gpu.yml: one worker on each GPU. deploy/setup --reference turns on those that exist.
x-extractor: &extractor
  build:
    target: reference
  environment:
    GAITWAY_EXTRACTOR: reference
    GAITWAY_DEVICE: cuda # The container sees only its own GPU.
    GAITWAY_ENCODER_DEVICE: cuda
    GAITWAY_REFERENCE_WEIGHTS: /weights
  volumes: ["./workspace/weights:/weights:ro"]
  shm_size: 2gb
  networks:
    metrics: { aliases: [worker] } # The name under which Prometheus finds it.

x-further: &further
  <<: *extractor
  extends: { file: docker-compose.yml, service: worker }

services:
  api:
    environment:
      GAITWAY_EXTRACTOR: reference

  worker:
    <<: *extractor
    deploy: { replicas: 1, resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }] } } }
  worker-gpu1:
    <<: *further
    profiles: [gpu1]
    deploy: { replicas: 1, resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["1"], capabilities: [gpu] }] } } }
  worker-gpu2:
    <<: *further
    profiles: [gpu2]
    deploy: { replicas: 1, resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["2"], capabilities: [gpu] }] } } }
  worker-gpu3:
    <<: *further
    profiles: [gpu3]
    deploy: { replicas: 1, resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["3"], capabilities: [gpu] }] } } }

  trainer:
    build:
      target: reference
    environment:
      GAITWAY_REFERENCE_WEIGHTS: /workspace/weights
