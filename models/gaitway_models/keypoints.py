"""The order of a sequence's 33 keypoints, which is BlazePose's."""

NOSE = 0
EARS, SHOULDERS, ELBOWS, WRISTS = [7, 8], [11, 12], [13, 14], [15, 16]  # Left, then right.
HIPS, KNEES, ANKLES, HEELS, TOES = [23, 24], [25, 26], [27, 28], [29, 30], [31, 32]
ARMS, LEGS = range(SHOULDERS[0], HIPS[0]), range(HIPS[0], TOES[1] + 1)  # Left and right by turns.
