"""Noting whose pseudonym has stood in free text, such as a visit or a tag.

A deleted row can stay in a page's free space. So the erasure of someone who is `mentioned` rewrites all personal
tables, where a large database would otherwise rewrite only the table of pseudonyms.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import literal, update
from sqlalchemy.orm import Session

from gaitway.storage.tables import ParticipantRow

MAX_SCANNED = 5000  # Characters. Writers wait for the scan, so a longer text counts as mentioning everybody.


def free_text(request: Mapping[str, Any]) -> list[str]:
    """The visits and tags in a job's parameters."""
    texts = [request.get("visit"), *request.get("visits", ()), *request.get("tags", ())]
    for role in ("gallery", "probes"):
        texts += free_text(request[role]) if request.get(role) else []
    return [text for text in texts if text]


def note_own(participant: ParticipantRow, texts: Iterable[str | None]) -> None:
    """For text that is stored with this person's data."""
    if any(participant.pseudonym.casefold() in text.casefold() for text in texts if text):
        participant.mentioned = True


def note_anybody(session: Session, study_id: str, texts: Iterable[str | None]) -> None:
    """It scans the study's people, so it is for text that is being thrown away, and not for every enrolment."""
    if joined := "\n".join({text for text in texts if text}):
        people = update(ParticipantRow).filter_by(study_id=study_id, mentioned=False)
        if len(joined) <= MAX_SCANNED:
            people = people.where(literal(joined).icontains(ParticipantRow.pseudonym))
        session.execute(people.values(mentioned=True), execution_options={"synchronize_session": False})
