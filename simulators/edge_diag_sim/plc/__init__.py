"""The soft PLC: its memory, address maps and program."""
