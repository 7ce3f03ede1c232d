"""The one path from pixels to a finding, for every task: the model, its file, the picture gate and coverage."""

MAX_LAMPS = 4  # the frames of one view
