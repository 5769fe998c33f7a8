"""The pure engine: one frame and its commands in, one result out."""
