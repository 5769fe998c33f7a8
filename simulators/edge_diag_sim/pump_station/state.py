"""Column indices of the station's state array, `state[unit, column]`."""

from typing import Final

PUMP_COUNT: Final = 3

# The measured quantities come first, in the order of `instruments.INSTRUMENTS`.
AMBIENT_TEMP: Final = 0  # °C
SUCTION_PRESSURE: Final = 1  # bar
HEADER_PRESSURE: Final = 2  # bar, as transmitted: includes the drift
HEADER_SETPOINT: Final = 3  # bar
SPEED_COMMAND: Final = 4  # %
TOTAL_FLOW: Final = 5  # m³/h
BRANCH_FLOW: Final = 6  # m³/h
BRANCH_SETPOINT: Final = 7  # m³/h
VALVE_COMMAND: Final = 8  # %
FIRST_PUMP: Final = 9

# Offsets within one pump's columns, which start at FIRST_PUMP + pump_index * PUMP_STRIDE.
RUNNING: Final = 0  # 0 or 1
SPEED: Final = 1  # %
FLOW: Final = 2  # m³/h
CURRENT: Final = 3  # A
BEARING_TEMP: Final = 4  # °C
VIBRATION: Final = 5  # mm/s RMS
STRAINER_DP: Final = 6  # bar
PUMP_STRIDE: Final = 7

SIGNAL_COUNT: Final = FIRST_PUMP + PUMP_COUNT * PUMP_STRIDE

# Quantities that no instrument measures.
WEATHER: Final = SIGNAL_COUNT  # K, deviation from the seasonal mean
CLEARNESS: Final = SIGNAL_COUNT + 1  # standard deviations; scales the daily temperature cycle
DEMAND_TREND: Final = SIGNAL_COUNT + 2  # relative deviation over hours
DEMAND_RIPPLE: Final = SIGNAL_COUNT + 3  # relative deviation over minutes
SUPPLY_DEVIATION: Final = SIGNAL_COUNT + 4  # bar
DEMAND: Final = SIGNAL_COUNT + 5  # m³/h at the nominal header pressure
ROOM_TEMP: Final = SIGNAL_COUNT + 6  # °C
VALVE_POSITION: Final = SIGNAL_COUNT + 7  # %
PRESSURE_INTEGRAL: Final = SIGNAL_COUNT + 8  # %
FLOW_INTEGRAL: Final = SIGNAL_COUNT + 9  # %
LAG_REQUIRED: Final = SIGNAL_COUNT + 10  # 0 or 1
STAGING_TIMER: Final = SIGNAL_COUNT + 11  # s

# Fault severities in the order of `FAULT_NAMES`: 0 is healthy and 1 is fully developed.
FIRST_SEVERITY: Final = SIGNAL_COUNT + 12
BEARING_WEAR: Final = FIRST_SEVERITY
STRAINER_CLOG: Final = FIRST_SEVERITY + 1
VALVE_STICTION: Final = FIRST_SEVERITY + 2
SENSOR_DRIFT: Final = FIRST_SEVERITY + 3
COLUMN_COUNT: Final = FIRST_SEVERITY + 4

FAULT_NAMES: Final = ("bearing_wear", "strainer_clog", "valve_stiction", "sensor_drift")
WORN_PUMP_INDEX: Final = 1
CLOGGED_PUMP_INDEX: Final = 0

HOUR_S: Final = 3600.0
DAY_S: Final = 86_400.0
