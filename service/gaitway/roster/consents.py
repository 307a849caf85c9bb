"""Hold a plan's consents against the study's. A stored consent changes only when that is asked for."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from gaitway.api.schemas import Participant
from gaitway.client import ConsentError, StudyClient
from gaitway.roster.plan import CODE, StatedConsent, likeness
from gaitway_models.errors import GaitwayError


def refuse_misspelt(named: Collection[str], stored: Mapping[str, Participant]) -> None:
    """A roster that has lost its zeros would enrol everybody a second time, and bring back those who withdrew."""
    by_likeness = {likeness(pseudonym): pseudonym for pseudonym in stored}
    padded = max((it for it in stored if it.isdecimal() and it.startswith("0")), key=len, default="")
    for pseudonym in named:
        if pseudonym in stored:
            continue
        too_short = pseudonym.isdecimal() and not pseudonym.startswith("0") and len(pseudonym) < len(padded)
        if other := by_likeness.get(likeness(pseudonym), padded if too_short else None):
            raise GaitwayError(
                CODE,
                f"Nothing was enrolled. '{pseudonym}' is new, but the study has '{other}': were leading zeros lost, or "
                f"the case changed? If it is another person, add them first with `gaitway participant add`.",
            )


def record_consent(
    study: StudyClient,
    pseudonym: str,
    stated: StatedConsent,
    stored: Participant | None,
    for_newcomers: StatedConsent,
    update: bool,
) -> tuple[Literal["added", "changed", "kept"], str]:
    """What was done, with the changes in words. Raises if this person's clips must not be sent."""
    if stored is None:
        _add(study, pseudonym, StatedConsent(**for_newcomers.stated | stated.stated))
        return "added", ""
    held = StatedConsent(stored.consent.reference, stored.consent.expires_on, tuple(sorted(stored.consent.scopes)))
    changes = "; ".join(
        f"{name} from {_shown(held.stated[name])} to {_shown(value)}"
        for name, value in stated.stated.items()
        if value != held.stated[name]
    )
    if changes and not update:
        raise ConsentError(
            "consent_differs",
            f"The roster would change the stored consent: {changes}. Correct it, or confirm with --update-consent.",
        )
    if changes:
        study.update_consent(pseudonym, consent=stated.reference, expires_on=stated.expires_on, scopes=stated.scopes)
        return "changed", changes
    if stored.status == "expired":
        raise ConsentError("consent_expired", "The consent has expired. Renew it with `gaitway participant update`.")
    return "kept", ""


def _add(study: StudyClient, pseudonym: str, consent: StatedConsent) -> None:
    if consent.reference is None or consent.expires_on is None:
        try:
            study.participant(pseudonym)  # Tells someone who withdrew from someone who was never added.
        except ConsentError as error:
            if error.code == "unknown_participant":
                raise ConsentError(
                    error.code,
                    "Not in the study yet. Give a consent reference and its expiry: in the roster's columns consent "
                    "and expires_on, or with --consent and --expires-on.",
                ) from None
            raise
    elif consent.expires_on < datetime.now(UTC).date():
        raise ConsentError("consent_expired", f"The consent expired on {consent.expires_on}. Ask for a new one.")
    else:
        study.add_participant(
            pseudonym, consent=consent.reference, expires_on=consent.expires_on, scopes=consent.scopes or ()
        )


def _shown(value: Any) -> str:
    return "+".join(value) or "none" if isinstance(value, tuple) else str(value)
