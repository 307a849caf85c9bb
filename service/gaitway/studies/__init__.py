"""The use cases of a study: its participants, enrolments, searches and model."""
