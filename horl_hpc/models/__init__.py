"""The detector, the frame models and the temporal models, each written for one device."""
