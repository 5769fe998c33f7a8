"""Drivers that read and write PLCs over S7, Modbus and OPC UA."""
