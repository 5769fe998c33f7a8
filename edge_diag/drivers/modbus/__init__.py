"""Modbus devices, over TCP or a serial line."""
