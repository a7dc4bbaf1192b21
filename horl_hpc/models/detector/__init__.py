"""Faster R-CNN with torchvision's modules and state dict, and batched steps in place of its loops."""
