"""Left-ventricular volumes from short-axis movies."""
