"""Siemens S7 CPUs, over ISO on TCP."""
