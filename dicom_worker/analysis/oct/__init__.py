"""OCT B-scans: structure tensor, VGG-16, graph search, and the cup at the reference plane."""
