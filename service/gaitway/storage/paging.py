"""Pages by key: the last page of a long list is as quick as the first."""

from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

Row = TypeVar("Row")


@dataclass(frozen=True)
class Paging:
    after: str | int | None = None
    limit: int = 100

    def fetch(
        self, session: Session, query: Select[Row], key: InstrumentedAttribute[Any], backwards: bool = False
    ) -> tuple[list[Row], str | None]:
        """The rows, and the cursor of the next page."""
        if self.after is not None:
            query = query.where(key < self.after if backwards else key > self.after)
        rows = list(session.scalars(query.order_by(key.desc() if backwards else key).limit(self.limit + 1)))
        return rows[: self.limit], str(getattr(rows[-2], key.key)) if len(rows) > self.limit else None
