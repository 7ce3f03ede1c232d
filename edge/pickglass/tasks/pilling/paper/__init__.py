"""What `--method paper` does otherwise: the segmentation and the features of the pilling paper."""
