"""What a study learns from its own enrolments: evaluations, calibration and exports."""
