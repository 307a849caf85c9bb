"""Run every stage, or the named ones, each in a process of its own so that none inherits another's memory."""

import argparse
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

STAGES = ("encoder", "triton", "video", "search", "service", "evaluation", "training", "scale", "walks", "views")


def processor() -> str:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    vectors = [
        flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16") if flag in facts.get("flags", "").split()
    ]
    return f"{facts.get('model name', platform.processor())}, {os.cpu_count()} cores ({', '.join(vectors)})"


def run(stage: str, options: list[str]) -> int:
    started = time.monotonic()
    status = abs(subprocess.run([sys.executable, "-m", f"benchmarks.{stage}", *options]).returncode)
    print(f"{stage}: {'FAILED' if status else 'done'} after {time.monotonic() - started:.0f} s", file=sys.stderr)
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=", ".join(STAGES))
    parser.add_argument("--quick", action="store_true", help="small inputs only")
    arguments = parser.parse_args()
    print(f"{processor()}\n\n| Work | Measured | Target | |\n|---|---|---|---|", flush=True)
    options = ["--quick"] if arguments.quick else []
    statuses = [run(stage, options) for stage in arguments.stages or STAGES]
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main())
