"""The scan process, the publishing process, and the channel between them."""
