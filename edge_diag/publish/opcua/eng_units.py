"""Engineering units as OPC UA Part 8, 5.6.3 identifies them: by their UN/CEFACT common code."""

from asyncua import ua

_NAMESPACE_URI = "http://www.opcfoundation.org/UA/units/un/cefact"
_UNKNOWN_UNIT_ID = -1

# fmt: off
_COMMON_CODES = {
    "mm": "MMT", "cm": "CMT", "m": "MTR", "l": "LTR", "L": "LTR", "m3": "MTQ",
    "g": "GRM", "kg": "KGM", "t": "TNE",
    "ms": "C26", "s": "SEC", "min": "MIN", "h": "HUR", "Hz": "HTZ", "rpm": "RPM",
    "mV": "2Z", "V": "VLT", "kV": "KVT", "mA": "4K", "A": "AMP", "kA": "B22",
    "Ω": "OHM", "ohm": "OHM", "W": "WTT", "kW": "KWT", "MW": "MAW", "kWh": "KWH",
    "°C": "CEL", "degC": "CEL", "°F": "FAH", "K": "KEL",
    "Pa": "PAL", "kPa": "KPA", "MPa": "MPA", "mbar": "MBR", "bar": "BAR", "psi": "PS",
    "l/min": "L2", "L/min": "L2", "m3/h": "MQH", "m3/s": "MQS", "kg/h": "E93", "kg/s": "KGS",
    "m/s": "MTS", "%": "P1", "ppm": "59",
}
# fmt: on


def make_eu_information(unit: str) -> ua.EUInformation:
    """Return the EUInformation of `unit`. Without a known code, only its text is set."""
    code = _COMMON_CODES.get(unit.replace("³", "3"))
    unit_id = int.from_bytes(code.encode(), "big") if code else _UNKNOWN_UNIT_ID
    text = ua.LocalizedText(unit)
    return ua.EUInformation(ua.String(_NAMESPACE_URI), ua.Int32(unit_id), text, text)
