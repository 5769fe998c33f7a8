"""File, text, time and interval utilities that depend on no other package."""
