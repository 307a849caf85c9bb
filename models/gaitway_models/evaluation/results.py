"""What an evaluation and a calibration give back. Aggregates only: nothing here names a person."""

from pydantic import BaseModel, Field

Interval = tuple[float, float]


class Summary(BaseModel):
    """An evaluation's figures, in percent."""

    protocol: str
    bundle: str | None
    people: int
    sequences: int
    scores: dict[str, float] = Field(description="The protocol's own figures.")
    extras: dict[str, float] = Field(description="Means over conditions, equal error rates and open-set rates.")
    intervals: dict[str, Interval] = Field(description="95% intervals of both, from a bootstrap over people.")
    cmc: dict[str, list[float]] = Field(description="Rank-1 to Rank-20 of each condition.")
    notes: list[str] = Field(description="What was left out, and why.")

    def rows(self, figures: dict[str, float]) -> list[tuple[str, str, str]]:
        """Each figure's name, value and interval, as text."""
        return [
            (key, f"{value:.2f}", "{:.1f} to {:.1f}".format(*self.intervals[key])) for key, value in figures.items()
        ]


class OperatingPoint(BaseModel):
    """The threshold for a gallery of one size, and its error rates (0 to 1) on people who were held out."""

    people: int
    threshold: float = Field(description="A distance under this is a match.")
    false_match_rate: float = Field(description="Searches for a stranger that get `match`.")
    miss_rate: float = Field(description="Searches in which an enrolled person, at another visit, is not under it.")
    wrong_person_rate: float = Field(description="Searches for an enrolled person that match somebody else.")
    extrapolated: bool = Field(description="The gallery is larger than the one measured.")


class Calibration(BaseModel):
    """Thresholds for one bundle, by the gallery's size."""

    bundle: str | None
    false_match_rate: float = Field(description="The rate per search that was asked for.")
    people: int
    enrollments: int
    people_with_visits: int = Field(description="Those enrolled at two or more visits, who measure the misses.")
    points: list[OperatingPoint]

    def at(self, people: int, enrollments: int) -> OperatingPoint | None:
        """The point for the gallery that is searched, or None if it has outgrown this calibration."""
        # More walks of each person give a stranger more chances, at worst as many as more people would.
        size = max(people, round(enrollments * self.people / self.enrollments))
        return next((point for point in self.points if point.people >= size), None)


class DistanceProfile(BaseModel):
    """Histograms of the distance from a walk to a person's nearest walk, as a search ranks them."""

    edges: list[float] = Field(description="One more than there are bins; empty with fewer than two enrolments.")
    same_person: list[int] = Field(description="To the same person at another visit.")
    same_visit: list[int] = Field(description="To the same person at the same visit, or at one without a name.")
    different_person: list[int]
    people: int
    enrollments: int
