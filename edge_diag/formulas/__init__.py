"""The formula language. Formulas are parsed against a whitelist and never executed as code."""
