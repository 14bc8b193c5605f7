"""Training and evaluation on folders of labelled images."""
