"""Colour photographs: find the disc, segment it with FEDS-Net, measure the outlines."""
