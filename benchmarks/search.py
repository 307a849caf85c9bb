"""Searching a gallery on Qdrant Edge, against an exact NumPy scan of the same descriptors on the same core."""

import multiprocessing
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.harness import Result, run_stage
from gaitway.gallery.base import Gallery, Point
from gaitway.gallery.edge import EdgeGalleries
from gaitway_models.descriptor import Descriptors, Distance

PARTS, WIDTH, WALKS, TOP_K = 18, 256, 5, 10
DISTANCE = Distance.balanced("euclidean", 16, 2)


class Population:
    """Descriptors with the structure that metric learning leaves.

    People differ along directions of falling variance, partly shared between parts. Each walk adds one of a few
    views, which everyone shares, its own variation, and noise in every value. Parts differ in scale and in mean.
    """

    def __init__(self, seed: int, directions: int = 256, parts: int = PARTS, width: int = WIDTH) -> None:
        rng = self._rng = np.random.default_rng(seed)
        self._shape = parts, width
        spectrum = np.arange(1, directions + 1, dtype=np.float32) ** -0.4
        self._basis = self._normal(directions, parts * width) * (spectrum / np.linalg.norm(spectrum))[:, None]
        self._views = 0.4 * self._normal(8, directions)
        self._scales = rng.uniform(0.7, 1.4, (parts, 1)).astype(np.float32)
        self._mean = self._normal(parts, width)

    def people(self, count: int) -> Descriptors:
        return self._normal(count, len(self._basis))

    def walks(self, people: Descriptors) -> Descriptors:
        views = self._views[self._rng.integers(len(self._views), size=len(people))]
        signal = (people + views + 0.5 * self._normal(*people.shape)) @ self._basis
        noise = self._rng.random(signal.shape, np.float32) - 0.5
        return np.asarray((signal + noise).reshape(-1, *self._shape) * self._scales + self._mean)

    def _normal(self, *shape: int) -> Descriptors:
        return self._rng.standard_normal(shape, np.float32)


class Scan:
    """The alternative: every descriptor in memory, part by part, with the squared lengths worked out beforehand."""

    def __init__(self, size: int) -> None:
        self.parts = np.empty((PARTS, size, WIDTH), np.float32)
        self.squares = np.empty((PARTS, size), np.float32)
        self._weights = np.array(DISTANCE.part_weights, np.float32)

    def put(self, start: int, descriptors: Descriptors) -> None:
        self.parts[:, start : start + len(descriptors)] = descriptors.transpose(1, 0, 2)
        self.squares[:, start : start + len(descriptors)] = np.einsum("npc,npc->pn", descriptors, descriptors)

    def search(self, probe: Descriptors) -> list[int]:
        """The rows of the nearest people's nearest walks."""
        distances = np.zeros(self.squares.shape[1], np.float32)
        for part, squares, values, weight in zip(self.parts, self.squares, probe, self._weights, strict=True):
            distances += weight * np.sqrt(np.maximum(squares - 2 * (part @ values) + values @ values, 0))
        near = np.argpartition(distances, TOP_K * WALKS)[: TOP_K * WALKS]
        best: dict[int, int] = {}
        for row in near[np.argsort(distances[near])].tolist():
            best.setdefault(row // WALKS, row)
        return list(best.values())[:TOP_K]


def fill(gallery: Gallery, size: int, seed: int, probes: int) -> tuple[Scan, Descriptors, float]:
    """Also the probes, half of them strangers, and the seconds that adding took."""
    population, scan, seconds = Population(seed), Scan(size), 0.0
    people = population.people(size // WALKS)
    for start in range(0, size, 1000):
        rows = np.arange(start, min(start + 1000, size))
        descriptors = population.walks(people[rows // WALKS])
        scan.put(start, descriptors)
        began = time.perf_counter()
        gallery.add(Point(f"e{row}", f"p{row // WALKS}", each) for row, each in zip(rows, descriptors, strict=True))
        seconds += time.perf_counter() - began
    gallery.finish()
    known = people[np.linspace(0, len(people) - 1, probes // 2).astype(int)]
    return scan, population.walks(np.concatenate([known, population.people(probes // 2)])), seconds


def compare(gallery: Gallery, scan: Scan, probes: Descriptors) -> tuple[float, float, float, float]:
    """Both sides' mean seconds, the recall, and the largest relative error of a returned distance."""
    for probe in probes[:20]:
        gallery.search(probe[::-1].copy())
    ours = theirs = error = 0.0
    found = 0
    for probe in probes:  # By turns, so that each side finds the processor's caches cold.
        began = time.perf_counter()
        hits = gallery.search(probe, TOP_K)
        between = time.perf_counter()
        expected = scan.search(probe)
        ours, theirs = ours + between - began, theirs + time.perf_counter() - between
        rows = [int(hit.enrollment[1:]) for hit in hits]
        found += len(set(rows) & set(expected))
        exact = np.linalg.norm(scan.parts[:, rows].astype(float) - probe[:, None], axis=-1).T @ DISTANCE.part_weights
        error = max(error, float(np.abs(np.array([hit.distance for hit in hits]) / exact - 1).max()))
    return ours / len(probes), theirs / len(probes), found / (TOP_K * len(probes)), error


def serve(folder: Path, seed: int, searches: int) -> tuple[float, float, float, list[float]]:
    """In a new process: seconds to the first result, peak bytes, an erasure's seconds and the searches' during it."""
    population = Population(seed)
    probes = (population.walks(population.people(1))[0] for _ in iter(int, 1))
    with threadpool_limits(1):
        began = time.perf_counter()
        galleries = EdgeGalleries(folder)
        gallery = galleries.open("large")
        gallery.search(next(probes))
        opening, peak = time.perf_counter() - began, 0
        for _ in range(searches):
            gallery.search(next(probes))
            peak = max(peak, psutil.Process().memory_info().rss)
        eraser = threading.Thread(target=lambda: gallery.erase(participants=["p7"]))
        waits = []
        began = time.perf_counter()
        eraser.start()
        while eraser.is_alive():
            due = time.perf_counter() + 0.05
            time.sleep(0.05)
            gallery.search(next(probes))
            waits.append(time.perf_counter() - due)  # With the wait for the GIL.
            peak = max(peak, psutil.Process().memory_info().rss)
        erasure = time.perf_counter() - began
        galleries.close()
    return opening, peak, erasure, waits


def measure(quick: bool) -> Iterator[Result]:
    """Search: speed, recall, memory, and searching during an erasure."""
    seed, size, probes = int(time.time()), 10_000 if quick else 100_000, 40 if quick else 200
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = Path(scratch, "galleries")
        galleries = EdgeGalleries(folder)
        gallery = galleries.create("small", DISTANCE, WIDTH)
        ours, theirs, recall, error = compare(gallery, *fill(gallery, 5000, seed, probes)[:2])
        measured = f"recall {recall:.3f}; {ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms"
        yield Result("Search, 5,000 x 18 x 256", measured, "exact", recall == 1 and error < 1e-5)

        gallery = galleries.create("large", DISTANCE, WIDTH)
        scan, walks, adding = fill(gallery, size, seed, probes)
        galleries.close()  # As a restarted service finds it, with no descriptor in memory.
        galleries = EdgeGalleries(folder)
        ours, theirs, recall, error = compare(galleries.open("large"), scan, walks)
        galleries.close()
        del scan
        yield Result.ratio(f"Search, {size:,} x 18 x 256", ours, theirs, 10, f"mean of {probes} probes, seed {seed}")
        measured = f"{recall:.4f}; distances within {error:.0e}"
        yield Result("Its top-10 recall", measured, "0.99, exact distances", recall >= 0.99 and error < 1e-5)
        yield Result("Filling that gallery", f"{adding:.0f} s", "", None)

        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            opening, peak, erasure, waits = process.submit(serve, folder, seed, 15 * probes).result()
        measured = f"{peak / 1e9:.2f} GB resident at most, mapped files included; first result after {opening:.1f} s"
        yield Result(f"Serving it: {15 * probes:,} searches and an erasure", measured, "1.5 GB", peak < 1.5e9)
        measured = (
            f"{len(waits)} searches in its {erasure:.1f} s: "
            f"median {statistics.median(waits) * 1e3:.0f} ms, slowest {max(waits) * 1e3:.0f} ms"
        )
        yield Result("Searching it during a withdrawal", measured, "none stopped (1 s)", max(waits) < 1)


if __name__ == "__main__":
    run_stage(measure)
