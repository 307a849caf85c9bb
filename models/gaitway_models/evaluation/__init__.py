"""The benchmark protocols, open-set rates, calibration and the report."""
