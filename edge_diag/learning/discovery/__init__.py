"""Discovery of classes in unlabelled recordings, for an engineer to name."""

from edge_diag.learning.discovery.pipeline import discover_classes
from edge_diag.learning.discovery.results import ClassVisit, DiscoveredClass, DiscoveryResult

__all__ = ["ClassVisit", "DiscoveredClass", "DiscoveryResult", "discover_classes"]
