"""OPC UA servers, as a source of signals."""
