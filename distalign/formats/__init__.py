"""Scanner files in, viewer files out. Nothing is imported here, so that start-up stays quick."""
