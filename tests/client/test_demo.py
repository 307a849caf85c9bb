import os
import re
import subprocess
import sys
from contextlib import contextmanager

from gaitway import Client

WITHOUT_PYTORCH = "import sys; sys.modules['torch'] = None; from gaitway.cli.main import main; main()"


@contextmanager
def demo(data):
    """What it printed up to the sign-in link, and a client that signs in by it."""
    command = [sys.executable, "-c", WITHOUT_PYTORCH, "serve", "--demo", "--port", "0", "--data", data]
    shell = os.environ | {"PATH": os.defpath}  # As under `make demo`, which activates no environment.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=shell) as process:
        try:
            printed = ""
            while not (link := re.search(r"(http://\S+)/#key=(\S+)", printed)):
                line = process.stdout.readline()
                assert line, printed
                printed += line
            with Client(*link.groups()) as client:
                yield printed, client
        finally:
            process.terminate()


def test_the_demo_fills_a_study_from_video_and_can_be_run_again(tmp_path):
    with demo(tmp_path) as (printed, client):
        assert re.search(r"^1 +walker-01 ", printed, re.MULTILINE), printed
        exports = re.findall(r"^ +export .*", printed, re.MULTILINE)
        script = "\n".join([*exports, "gaitway study list"])
        assert "demo" in subprocess.check_output(["sh", "-c", script], env={"PATH": os.defpath}, text=True)
        study = client.study("demo")
        info = study.info()
        assert (info.participants, info.enrollments) == (10, 20)
        assert all(extractor.startswith("portable/") for extractor in info.extractors)
        assert info.calibration
        study.withdraw("walker-01")
    with demo(tmp_path) as (printed, client):
        assert "Enrolling" not in printed
        assert re.search(r"^1 +walker-02 ", printed, re.MULTILINE), printed
        assert client.study("demo").info().enrollments == 18
