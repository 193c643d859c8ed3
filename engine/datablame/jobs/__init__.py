"""Running a study's calls in the background, with their status on disk."""
