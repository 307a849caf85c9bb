"""The papers' extractor: SAM 3 tracks the walker, SAM 3D Body gives MHR values and ROMP gives SMPL values."""
