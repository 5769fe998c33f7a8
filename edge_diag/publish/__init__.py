"""One view of the plant, served over OPC UA and to the web console."""
