"""Video to result over HTTP, against the bare landmark network; and peak memory against the clip's length."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import psutil
from ai_edge_litert.interpreter import Interpreter

from benchmarks.harness import Result, run_stage, side_by_side
from benchmarks.running import CONSENT, new_study, running_service
from gaitway_models.extraction.model_files import LANDMARKER, pose_models
from gaitway_models.simulation import write_video

FPS = 25  # The lowest usual rate, at which the other side has the fewest frames.
SHORT_SECONDS, REPEATS = 4, 15
PERSON = 731


def measure(quick: bool) -> Iterator[Result]:
    """A search with a simulated 1080p walk and the default model. The other side decodes and tracks nothing."""
    bare = _bare_network()
    with tempfile.TemporaryDirectory() as folder, running_service() as service:
        short, long = Path(folder, "short.mp4"), Path(folder, "long.mp4")
        write_video(short, PERSON, 0, seconds=SHORT_SECONDS, size=(1920, 1080), fps=FPS)
        study = new_study(service.client, ["walker"])
        study.enroll("walker", short)

        def search(clip: Path) -> int:
            result = study.search(clip, consent=CONSENT)
            assert result.candidates[0].participant == "walker"
            return result.quality["frames_used"]

        with _peak_memory(service.pid) as short_peak:
            used = search(short)
        ours, theirs = side_by_side(lambda: search(short), lambda: bare(SHORT_SECONDS * FPS), repeats=3)
        yield Result.ratio(f"Video to result, {SHORT_SECONDS} s of 1080p", ours, theirs, 1, f"{used} frames used")
        if quick:
            return

        _repeat(short, long, REPEATS)
        seconds, started = SHORT_SECONDS * REPEATS, time.perf_counter()
        with _peak_memory(service.pid) as long_peak:
            used = search(long)
        between = time.perf_counter()
        bare(seconds * FPS)
        ours, theirs = between - started, time.perf_counter() - between
        yield Result.ratio(f"Video to result, {seconds} s of 1080p", ours, theirs, 1, f"{used} frames used")
        for part, low, high in zip(("service and extractor", "extractor alone"), short_peak, long_peak, strict=True):
            measured = f"{high / 1e6:.0f} MB against {low / 1e6:.0f} MB: {high / low - 1:+.0%}"
            yield Result(f"Peak memory, {REPEATS} times the clip, {part}", measured, "+20%", high <= 1.2 * low)


def _bare_network() -> Callable[[int], None]:
    network = Interpreter(model_path=str(pose_models() / LANDMARKER), num_threads=1)
    network.allocate_tensors()
    index, image = network.get_input_details()[0]["index"], np.random.default_rng(0).random((1, 256, 256, 3), "float32")

    def run(frames: int) -> None:
        for _ in range(frames):
            network.set_tensor(index, image)
            network.invoke()

    return run


def _repeat(source: Path, target: Path, times: int) -> None:
    """The walker has to be found anew in each repeat. Rendering a minute would take longer than measuring it."""
    with av.open(target, "w") as output:
        for number in range(times):
            with av.open(source) as container:
                stream = container.streams.video[0]
                copy = output.streams[0] if number else output.add_stream_from_template(stream)
                shift = round(number * SHORT_SECONDS / stream.time_base)
                for packet in container.demux(stream):
                    if packet.size:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                        output.mux(packet)


@contextmanager
def _peak_memory(pid: int) -> Iterator[list[int]]:
    """The resident bytes of the service with its children, and of the children alone."""
    service, peaks, done = psutil.Process(pid), [0, 0], threading.Event()
    children = service.children(recursive=True)

    def watch() -> None:
        while not done.wait(0.02):
            with suppress(psutil.Error):
                extractor = sum(child.memory_info().rss for child in children)
                peaks[:] = max(peaks[0], extractor + service.memory_info().rss), max(peaks[1], extractor)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


if __name__ == "__main__":
    run_stage(measure)
