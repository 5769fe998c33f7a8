"""The OPC UA server. asyncua provides the secure channel, the codec and the standard nodes.

"Part N, x.y" in this package cites a clause of OPC 10000-N, version 1.05.
"""
