"""The roles of accounts."""

from enum import IntEnum


class Role(IntEnum):
    """Each role includes the permissions of the lower ones."""

    VIEWER = 0  # read
    OPERATOR = 1  # send commands
    ENGINEER = 2  # label, train, and change models
