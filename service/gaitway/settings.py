"""Every setting, each read from a `GAITWAY_*` variable. The settings alone choose the parts."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from gaitway_models.errors import GaitwayError

MEGABYTE = 2**20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GAITWAY_", env_ignore_empty=True, frozen=True)

    data: Path = Path("gaitway-data")
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    grpc_port: int | None = Field(default=None, ge=0, le=65535)
    metrics_port: int | None = Field(default=None, ge=0, le=65535)  # Of `gaitway worker`.
    admin_key: SecretStr | None = None
    model: Path | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    # Without these, the embedded part is used.
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    qdrant_url: str | None = None
    qdrant_api_key: SecretStr | None = None
    triton_url: str | None = None
    s3_url: str | None = None  # s3://BUCKET/PREFIX; the endpoint and keys come from the AWS_* variables.
    ledger: Path | None = None

    extractor: Literal["portable", "reference"] = "portable"
    pose_models: Path | None = None
    device: str = "cpu"  # Of the extractor.
    encoder_device: str = "cpu"
    encoder_threads: PositiveInt | None = None

    video_workers: NonNegativeInt = 1
    sequence_workers: NonNegativeInt = 2
    study_workers: NonNegativeInt = 2
    lease_seconds: PositiveFloat = 30
    retry_seconds: PositiveFloat = 600  # How long a job waits for a part that is down.
    sweep_seconds: PositiveFloat = 30
    erasure_wait_seconds: float = Field(default=30, ge=0)

    max_upload_mb: PositiveInt = 2048
    max_sequence_mb: PositiveInt = 256  # Unpacked.
    max_clip_seconds: PositiveFloat = 600
    max_clip_pixels: PositiveInt = 8192 * 4320
    max_queued_jobs: PositiveInt = 1000  # For each study and lane.
    requests_per_minute: PositiveInt = 30_000  # For each key.
    refusals_per_minute: PositiveInt = 600  # For each address, without a valid key.
    min_free_mb: NonNegativeInt = 128
    extract_seconds: PositiveFloat = 1800
    extract_memory_mb: PositiveInt | None = None  # By extractor: 4 GB for portable, 32 GB for reference.
    extractor_idle_seconds: PositiveFloat = 120


def load_settings(**options: Any) -> Settings:
    """The variables, overridden by the command-line options that were given."""
    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = "; ".join(f"GAITWAY_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        raise GaitwayError("bad_setting", faults) from None
