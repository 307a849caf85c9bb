"""Follow everyone in a clip, so that it is known who walks and nobody is taken for somebody else.

Each person is followed by the landmark network's own crop, both ways in time from where they were found. While two
people overlap, neither is looked at: each is expected to carry on as before, and must look as before to be taken up.
"""

from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction.base import Box, ExtractOptions, Progress, Target
from gaitway_models.extraction.blazepose import BlazePose
from gaitway_models.extraction.body import Body, area, core, overlap, shared_area
from gaitway_models.extraction.choosing import Walk, choose_walk, is_walker
from gaitway_models.extraction.clip import Clip, Frame, Recent, backwards, read_ahead, ticks_between
from gaitway_models.extraction.finding import Cuts, Finder, crop_change, tiles, visible_box
from gaitway_models.extraction.picture import Crop
from gaitway_models.extraction.track import IDLE_LOOK_SECONDS, Follower, Track

_SCAN_SECONDS = 0.32
_MOTION_SECONDS = 0.12  # Between the two pictures that show what moves.
_PATIENCE_SECONDS = 1.6  # For someone who is hidden.
_LOOK_AGAIN = 0.08  # A body this far from its crop is measured again, in its own.
_CROWDED = 0.15  # The share of a body's box that someone else may cover.
_SAME_PLACE = 0.46
_MAX_PEOPLE = 8
_TARGET_SECONDS = 0.2  # Around the target's time, in which the person must be found.
_MIN_TARGET_OVERLAP = 0.15


def find_walk(
    pose: BlazePose, clip: Clip, options: ExtractOptions, progress: Progress | None, silhouette_size: int | None = None
) -> Walk:
    """The frames of the target, or else of the only walker. Without a `silhouette_size`, no masks are drawn."""
    ticks = ticks_between(clip, *options.interval)
    if not ticks:
        raise GaitwayError(
            "too_few_frames",
            f"No frame lies between start and end; the clip lasts {clip.length / clip.fps:.1f} s. Choose other times.",
        )
    tracker = Tracker(pose, clip, ticks, options.max_frames, silhouette_size, progress)
    return choose_walk([tracker.only(options.target)] if options.target else tracker.everyone(), options.max_frames)


class Tracker:
    """For one clip."""

    def __init__(
        self,
        pose: BlazePose,
        clip: Clip,
        ticks: range,
        enough: int,
        silhouette_size: int | None,
        progress: Progress | None = None,
    ) -> None:
        self._pose, self._clip, self._ticks, self._enough = pose, clip, ticks, enough
        self._silhouette_size, self._progress = silhouette_size, progress
        self._finder = Finder(pose)
        self._tracks: list[Track] = []
        self._target: Track | None = None
        self._visible: Box = (0, 0, 0, 0)
        self._frames_read = 0
        self._share_done = 0.0
        self._usable = 0
        self._cuts = [ticks.start]  # The first tick of each shot.

    def everyone(self) -> list[Track]:
        """The tracks of all who were seen before enough frames of walking had been found."""
        self._run(self._clip.frames(self._ticks), [], forwards=True)
        if not any(is_walker(track) for track in self._tracks):
            self._search_closely()
        return self._tracks

    def only(self, target: Target) -> Track:
        self._target, frame = self._find(target)
        crop = self._target.bodies[frame.tick].crop
        taken = [core(crop)]
        for body in chain(*(self._finder.beside(frame.picture, crop, way, taken) for way in (-1, 1))):
            taken.append(core(body.crop))
            self._begin(body, frame)
        self._follow_both_ways(self._target, frame.tick)
        return self._target

    def _find(self, target: Target) -> tuple[Track, Frame]:
        tick, reach = round(target.seconds * self._clip.fps), round(_TARGET_SECONDS * self._clip.fps)
        near = range(max(self._ticks.start, tick - reach), min(self._ticks.stop, tick + reach + 1))
        for first in sorted(near[:: max(1, reach // 2)], key=lambda each: abs(each - tick)) if near else ():
            for frame in self._clip.frames(range(first, first + 1)):
                bodies = list(self._finder.around(frame.picture, target.box, []))
                best = max(bodies, key=lambda body: overlap(body.box, target.box), default=None)
                if best and overlap(best.box, target.box) >= _MIN_TARGET_OVERLAP:
                    self._visible = visible_box(frame.picture)
                    return self._begin(best, frame), frame
        raise GaitwayError(
            "no_person",
            f"Nobody was found in the target's box at {target.seconds:g} s. Give a time within the clip, and a box "
            "around the whole person in pixels of the upright picture.",
        )

    def _search_closely(self) -> None:
        """Movement showed no walker, so try every tile of a few frames."""
        for share in (0.5, 0.25, 0.75):
            tick = self._ticks[int(share * len(self._ticks))]
            for frame in list(self._clip.frames(range(tick, tick + 1))):
                self._visible = visible_box(frame.picture)
                for tile in tiles(frame.picture):
                    taken = self._recorded_boxes(tick, None, round(IDLE_LOOK_SECONDS * self._clip.fps))
                    found = self._finder.in_tile(frame.picture, tile, taken)
                    if len(taken) < _MAX_PEOPLE and (body := next(found, None)):
                        self._follow_both_ways(self._begin(body, frame), tick, scan=False)
            if self._tracks:
                return

    def _follow_both_ways(self, track: Track, tick: int, scan: bool = True) -> None:
        later, earlier = range(tick + 1, self._ticks.stop), range(self._ticks.start, tick)
        followers = [Follower(each, tick) for each in self._tracks if each.ticks == [tick]]
        self._run(self._clip.frames(later), followers, forwards=True, leader=track, scan=scan)
        # Those who were found just after the tick may have crossed the person just before it.
        present = [each for each in self._tracks if 0 <= each.ticks[0] - tick <= 2 * _SCAN_SECONDS * self._clip.fps]
        followers = [Follower(each, each.ticks[0]) for each in present]
        self._run(backwards(self._clip, earlier), followers, forwards=False, leader=track, scan=scan)

    def _run(
        self,
        frames: Generator[Frame],
        followers: list[Follower],
        forwards: bool,
        leader: Track | None = None,
        scan: bool = True,
    ) -> None:
        """One pass in one direction. With a `leader`, it ends when that person is lost."""
        recent, cuts, next_scan = Recent(self._clip.fps), Cuts(), _MOTION_SECONDS * self._clip.fps
        with closing(read_ahead(frames)) as stream:
            for number, frame in enumerate(stream):
                if cuts.before(frame.picture):
                    followers.clear()
                    self._cuts.append(frame.tick)
                self._step(followers, frame)
                if leader and all(follower.track is not leader for follower in followers):
                    return
                if number >= next_scan:
                    next_scan = number + _SCAN_SECONDS * self._clip.fps
                    if scan:
                        self._scan(followers, frame, recent, catch_up=forwards and not leader)
                    if self._has_enough(leader):
                        return
                recent.add(frame)
                self._report()

    def _has_enough(self, leader: Track | None) -> bool:
        if len(self._ticks) < self._enough:  # A short clip is read to its end anyway, and judging the gait is slow.
            return False
        counted = [leader] if leader else filter(is_walker, self._tracks)
        self._usable = sum(len(track.usable_ticks) for track in counted)
        return self._usable >= self._enough

    def _report(self) -> None:
        self._frames_read += 1
        share = max(self._frames_read / len(self._ticks), self._usable / self._enough)
        self._share_done = min(0.95, max(self._share_done, share))
        if self._progress:
            self._progress(self._share_done)

    def _scan(self, followers: list[Follower], frame: Frame, recent: Recent, catch_up: bool) -> None:
        self._visible = visible_box(frame.picture)
        before = recent.frames[-min(len(recent.frames), max(1, round(_MOTION_SECONDS * self._clip.fps)))]
        expected = {follower: core(follower.predict(frame.tick)) for follower in followers}
        taken = [
            box
            for follower, box in expected.items()
            if not follower.interrupted or _is_crowded(box, _in_the_way(follower, expected))
        ]
        searches = [self._finder.newcomers(frame.picture, before.picture, taken)]
        for follower in followers:
            if follower.way and not follower.interrupted and follower.due_a_look_ahead(frame.tick):
                searches.append(self._finder.beside(frame.picture, follower.predict(frame.tick), follower.way, taken))
        for body in chain(*searches):
            if any(shared_area(core(body.crop), box) > _SAME_PLACE * area(box) for box in taken):
                continue  # The same person again, perhaps taken for a larger one together with their shadow.
            taken.append(core(body.crop))
            known = [each for each in followers if each.interrupted and each.recognises(body, frame.tick)]
            if len(known) == 1:
                known[0].accept(self._measured(self._pose.look(frame.picture, body.crop)), frame.tick)
            elif len(followers) < _MAX_PEOPLE:
                track = self._begin(body, frame)
                followers.append(Follower(track, frame.tick))
                if catch_up:
                    self._catch_up(track, frame.tick, recent)

    def _begin(self, body: Body, frame: Frame) -> Track:
        measured = self._measured(self._pose.look(frame.picture, body.crop))
        self._tracks.append(Track(self._clip.fps, {frame.tick: measured}))
        return self._tracks[-1]

    def _catch_up(self, track: Track, tick: int, recent: Recent) -> None:
        """Follow a newcomer back to where they came into view."""
        followers = [Follower(track, tick)]
        with closing(backwards(self._clip, range(self._cuts[-1], tick), recent.frames)) as frames:
            for frame in frames:
                self._step(followers, frame)
                done = not followers or followers[0].resting or followers[0].is_lost(frame.tick)
                if done or len(track.bodies) >= self._enough:
                    return

    def _step(self, followers: list[Follower], frame: Frame) -> None:
        """Look at each person who is in the clear, and let go of those who are gone."""
        tick, live = frame.tick, list(followers)
        expected = {follower: core(follower.predict(tick)) for follower in live}
        recorded = self._recorded_boxes(tick, [follower.track for follower in live])
        for follower in live:
            others = [each for each in live if each is not follower]
            crop, boxes = follower.predict(tick), recorded + _in_the_way(follower, expected)
            if follower.unseen_seconds(tick) > _PATIENCE_SECONDS or not _is_inside(crop, self._visible):
                followers.remove(follower)
            elif _is_crowded(core(crop), boxes):
                follower.interrupted = follower.crowded = True
            elif follower.due_a_look(tick):
                self._look(follower, frame, crop, others, boxes)

    def _look(self, follower: Follower, frame: Frame, crop: Crop, others: list[Follower], boxes: list[Box]) -> None:
        body = self._pose.look(frame.picture, crop)
        if body.presence > 0.5 and (follower.interrupted or crop_change(crop, body.crop) > _LOOK_AGAIN):
            body = self._pose.look(frame.picture, body.crop)
        mistaken = follower.interrupted and any(
            other.recognises(body, frame.tick) and other.unlikeness(body) < follower.unlikeness(body)
            for other in others
        )
        if follower.recognises(body, frame.tick) and not mistaken and not _is_crowded(core(body.crop), boxes):
            wanted = self._target in (None, follower.track)
            follower.accept(self._measured(body, draw=wanted and not follower.resting), frame.tick)
        else:
            follower.interrupted = True

    def _measured(self, body: Body, draw: bool = True) -> Body:
        """Must follow the look that gave the body, whose features the mask is drawn from."""
        body.whole = draw and body.is_whole_in(self._visible)
        if body.usable and self._silhouette_size:
            body.silhouette = self._pose.silhouette(self._silhouette_size, self._visible)
        return body

    def _recorded_boxes(self, tick: int, but: list[Track] | None, reach: int = 0) -> list[Box]:
        """Where an earlier pass saw other people."""
        near = range(tick - reach, tick + reach + 1)
        tracks = (track for track in self._tracks if track not in (but or ()))
        found = (next((track.bodies[each] for each in near if each in track.bodies), None) for track in tracks)
        return [core(body.crop) for body in found if body]


def _in_the_way(follower: Follower, expected: dict[Follower, Box]) -> list[Box]:
    """Where others are. A lost track that was never seen beside this one is likely its own, or part of its body."""
    return [
        box
        for other, box in expected.items()
        if other is not follower and (not other.interrupted or other.track.seen_beside(follower.track))
    ]


def _is_crowded(box: Box, others: Iterable[Box]) -> bool:
    return any(shared_area(box, other) > _CROWDED * area(box) for other in others)


def _is_inside(crop: Crop, visible: Box) -> bool:
    return visible[0] <= crop.x <= visible[2] and visible[1] <= crop.y <= visible[3]
