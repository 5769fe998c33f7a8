"""Loop tuning from a recording: data preparation, process identification and gain design."""
