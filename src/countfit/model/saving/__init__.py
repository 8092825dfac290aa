"""The model file. docs/model-file.md defines it, and each module here writes and reads one of its parts."""
