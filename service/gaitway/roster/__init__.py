"""Enrolling a whole study at once, from a roster or a folder tree, through the client."""

from gaitway.roster.enrolling import Outcome, Report, enroll_all
from gaitway.roster.plan import Plan, StatedConsent, Walk
from gaitway.roster.table import read_roster
from gaitway.roster.tree import read_tree

__all__ = ["Outcome", "Plan", "Report", "StatedConsent", "Walk", "enroll_all", "read_roster", "read_tree"]
